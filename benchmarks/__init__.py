"""Speed and memory, measured beside what a PyG user would write."""
