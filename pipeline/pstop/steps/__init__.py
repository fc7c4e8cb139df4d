"""Read, compute, write: one function per workflow node."""
