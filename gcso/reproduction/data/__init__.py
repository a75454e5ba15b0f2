"""Benchmark graphs, the embedded graph, and which nodes get a label."""
