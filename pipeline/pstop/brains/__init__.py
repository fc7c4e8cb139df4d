"""Trials in, BOLD signal out, in ways that the first level does not assume."""
