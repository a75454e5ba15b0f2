"""Methods that learn edge weights, and their controls."""
