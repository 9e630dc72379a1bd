"""Reads a file once more, in more detail, and exports the neutral trace. Only the gradient map runs this."""
