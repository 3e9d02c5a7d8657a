"""Writes a kernel as a Cargo crate for a release of the vendor's SDK."""
