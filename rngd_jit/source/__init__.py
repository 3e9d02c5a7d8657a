"""A kernel as its author wrote it: steps, loops and branches, before they are lowered to instructions."""
