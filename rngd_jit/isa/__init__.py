"""Frozen instructions, the program as traced and as placed, and its listing. Data only."""
