"""Text, HTML, DOT, JSON and pictures of figures that were worked out elsewhere."""
