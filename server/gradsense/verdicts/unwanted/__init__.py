"""Gradients that arrive where they are not wanted."""
