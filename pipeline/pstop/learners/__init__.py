"""Trials in, belief columns out."""
