"""The reproduction of both papers: benchmarks, the grid and its records, and the report."""
