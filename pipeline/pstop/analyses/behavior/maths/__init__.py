"""Behavioural statistics, on arrays and tables."""
