"""The optimal stopping models, on arrays and tables."""
