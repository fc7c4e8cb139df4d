"""All settings together, and reading them from presets and files."""
