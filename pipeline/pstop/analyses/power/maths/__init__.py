"""Power analysis, on arrays and tables."""
