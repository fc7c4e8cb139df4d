"""Series with a column for each region of an atlas."""
