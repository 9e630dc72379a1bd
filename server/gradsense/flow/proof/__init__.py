"""Proves that a working program behaves as before once `.data` or `Variable` is rewritten.

The rest of `flow` looks for faults, so it keeps quiet about what it cannot follow. A proof needs the
opposite. Here a value is the set of all that it may be, and whatever is not known to be harmless casts doubt.
Start with `ledger.py`.
"""
