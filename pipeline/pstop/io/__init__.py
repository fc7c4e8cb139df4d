"""Reading a study and writing its results."""
