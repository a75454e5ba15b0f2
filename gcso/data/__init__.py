"""Benchmark graphs, the embedded graph, and node and link splits."""
