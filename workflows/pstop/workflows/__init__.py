"""The command line, the Nipype graph and Slurm submission."""
