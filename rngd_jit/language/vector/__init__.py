"""The vector engine: its entry, the stages of its chain, their operands, and its exit."""
