"""Observes torch in the user's process, and exports a trace and facts of its own. Start at `recorder`."""
