"""The methods: metrics, graphs, models, edge weights, calibrators, links and review."""
