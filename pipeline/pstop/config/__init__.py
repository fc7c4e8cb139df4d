"""Frozen, validated settings."""
