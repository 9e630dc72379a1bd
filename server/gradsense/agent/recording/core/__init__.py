"""The recorder's state and records, and the helpers that every part of it uses."""
