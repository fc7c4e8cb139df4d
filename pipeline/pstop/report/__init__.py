"""Figures, methods text and HTML, built from the files that the steps wrote."""
