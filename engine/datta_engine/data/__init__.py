"""Data sets, stream orders, corruptions and loading."""
