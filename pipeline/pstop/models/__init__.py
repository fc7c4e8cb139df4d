"""The science: arrays and tables in and out, with no paths, plots or printing."""
