"""Simulated studies, on arrays and tables."""
