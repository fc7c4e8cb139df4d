"""The optimal stopping models."""
