"""Group inference on maps."""
