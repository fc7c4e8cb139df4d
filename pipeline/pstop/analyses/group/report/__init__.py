"""Group inference on maps, as the report shows it."""
