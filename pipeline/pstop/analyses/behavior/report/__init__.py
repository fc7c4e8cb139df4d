"""Behavioural statistics, as the report shows them."""
