"""Bringing stages up to date on this machine."""
