"""Regions of interest, on arrays and tables."""
