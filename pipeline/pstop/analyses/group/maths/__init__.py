"""Group inference on maps, on arrays and tables."""
