"""The cheap trace of one root, which `check` hands to the verdicts. A module for each kind of item."""
