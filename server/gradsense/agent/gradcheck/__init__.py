"""A gradcheck's runs: a baseline records a real step on a tape, and trials repeat it on moved weights."""
