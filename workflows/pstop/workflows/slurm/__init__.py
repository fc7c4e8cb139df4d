"""Submitting work to Slurm."""
