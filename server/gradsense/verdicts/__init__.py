"""The one judge of both witnesses: pure functions from a trace to claims.

A verdict never asks which witness made the trace, and reads no variable's name and no comment. It may read
counts, `Trace.complete` and bases.
"""
