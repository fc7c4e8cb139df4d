"""First-level GLMs."""
