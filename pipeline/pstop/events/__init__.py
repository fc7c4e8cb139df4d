"""From events files to trials."""
