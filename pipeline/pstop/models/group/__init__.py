"""Second-level models and their correction for multiple comparisons."""
