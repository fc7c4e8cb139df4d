"""Tables, files, shared statistics and the base of all settings."""
