"""Turns the records into plain data for the host."""
