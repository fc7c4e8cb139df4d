"""Power analysis, as the report shows it."""
