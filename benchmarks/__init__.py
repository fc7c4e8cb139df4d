"""Speed and memory, beside other tools. Run with `python -m benchmarks`."""
