"""Outcome prediction."""
