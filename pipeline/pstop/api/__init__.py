"""Every analysis for a notebook, on arrays, data frames and nibabel images."""
