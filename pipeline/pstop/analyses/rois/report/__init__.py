"""Regions of interest, as the report shows them."""
