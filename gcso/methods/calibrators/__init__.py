"""Calibrators: from any model's outputs to probabilities that mean what they say."""
