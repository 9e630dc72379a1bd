"""Maps and probes as text and as a page, for both the command line and the editor."""
