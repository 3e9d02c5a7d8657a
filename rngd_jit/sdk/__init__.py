"""What the vendor's SDK reads and writes."""
