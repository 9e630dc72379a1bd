"""How many uses of `.data` in the libraries have a safe rewrite."""

import json
import subprocess

from bench.check import LIBRARIES
from command import EXECUTABLE


def measure():
    command = [EXECUTABLE, "check", "--no-cache", "--output-format", "json", LIBRARIES]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)["diagnostics"]
    uses = [finding for finding in found if finding["rule"] == "data-attribute"]
    safe = sum(any(fix["safety"] == "safe" for fix in use["fixes"]) for use in uses)
    yield "uses of `.data` with a safe rewrite", f"{safe} of {len(uses)}, {safe / len(uses):.0%}", ""
