"""First-level GLMs, on arrays and tables."""
