"""Reads the log of a finished run and states its facts."""
