"""Whether the brain responds when the events say that it should."""
