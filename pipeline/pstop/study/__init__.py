"""A study on disk: its inputs, its cohort, its outputs and their records."""
