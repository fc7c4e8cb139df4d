"""A module for each package."""
