"""The pytest plugin and its file. Every pytest run loads it, so it imports nothing heavy until it is used."""
