"""`gcso links`: from the tables of a graph to the probabilities of its missing links."""
