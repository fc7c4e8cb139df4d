"""Outcome prediction, as the report shows it."""
