"""The method registry, records, and the grid runner."""
