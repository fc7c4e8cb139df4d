"""Behavioural statistics."""
