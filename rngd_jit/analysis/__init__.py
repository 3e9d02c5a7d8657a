"""Figures about a kernel: where its cycles and memory go, and what differs between two. No text."""
