"""Computes numbers and names from what the hooks noted: norms, terms, finite differences."""
