"""Node classifiers, and the training loop that every method shares."""
