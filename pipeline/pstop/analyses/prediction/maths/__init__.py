"""Outcome prediction, on arrays and tables."""
