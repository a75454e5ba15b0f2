"""Your own graph: tables in, a graph, a fit, then predictions and a report out."""
