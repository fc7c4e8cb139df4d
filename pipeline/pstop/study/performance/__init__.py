"""Each participant's performance, which is both a result and a covariate of other results."""
