"""Predicting a two-valued outcome from contrast maps, after Harlé et al. (2015)."""
