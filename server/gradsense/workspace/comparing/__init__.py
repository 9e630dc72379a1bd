"""Compares the present code with a git revision."""
