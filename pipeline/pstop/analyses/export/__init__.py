"""The first level's regressors, in the files that other packages read."""
