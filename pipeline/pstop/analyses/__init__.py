"""One folder for each analysis: its settings, its maths, its step and its part of the report."""
