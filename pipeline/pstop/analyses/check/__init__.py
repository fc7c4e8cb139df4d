"""Checks of the input, without a fit."""
