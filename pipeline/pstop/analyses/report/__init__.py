"""The report, joined from every analysis that has run."""
