"""The planner of two-operand contractions, on which every product in the library is built."""
