"""Compares the gradient of a real step with finite differences of its loss, in runs of its own."""
