"""Plots and HTML, for both the reproduction and the reports on your own graph."""
