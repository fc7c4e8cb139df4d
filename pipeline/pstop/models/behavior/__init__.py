"""Behavioural statistics on trial tables."""
