"""`make bench`: prints each figure beside its target. Name parts to run only those."""

import os
import sys
from importlib import import_module

PARTS = (
    "check",
    "repositories",
    "commands",
    "editor",
    "probe_overhead",
    "gradcheck",
    "pinning",
    "safe_share",
)

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
print("| what | measured | target |\n|---|---|---|")
for part in sys.argv[1:] or PARTS:
    for row in import_module(f"bench.{part}").measure():
        print("|", " | ".join(row), "|", flush=True)
