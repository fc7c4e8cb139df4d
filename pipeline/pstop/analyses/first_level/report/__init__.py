"""First-level GLMs, as the report shows them."""
