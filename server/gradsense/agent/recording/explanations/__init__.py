"""Finds the cause of what only a run can show, such as an exception from autograd."""
