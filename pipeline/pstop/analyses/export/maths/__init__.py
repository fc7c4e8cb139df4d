"""The regressors as heights on trials, before any convolution."""
