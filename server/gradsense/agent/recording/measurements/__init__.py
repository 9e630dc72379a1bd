"""Works out from graphs, tensors and variables what the trace needs: terms, norms, stores, names."""
