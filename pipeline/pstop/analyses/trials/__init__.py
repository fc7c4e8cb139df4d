"""Trial tables."""
