"""Writes flow's table of operations. With names, it prints their rows and writes nothing."""

import json
import re
import sys
import warnings
from pathlib import Path

import torch
import torchgen

from gradsense.flow.library import operation_table
from operations import declared, rows, sampling

HEADER = '''\
"""Written by `make operations` from torch {version}. Do not edit. `Operation` explains the columns."""

'''


def main(only):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    samples = sampling.gather(only)
    table = {}
    for short in sorted(only or {name.partition(".")[2] for name in samples.calls} | declared.EFFECTS.keys()):
        table |= rows.rows_of(short, samples.calls)
    lines = "".join(f"    {json.dumps(name)}: ({json.dumps(row)[1:-1]}),\n" for name, row in table.items())
    if only:
        print(lines, end="")
        return
    synonyms = "".join(f'    "{alias}": "{name}",\n' for alias, name in sorted(samples.synonyms.items()))
    Path(operation_table.__file__).write_text(
        HEADER.format(version=torch.__version__.partition("+")[0])
        + "# name: (effect, saves, holds, parameters, traits, option)\n"
        + f"ROWS = {{\n{lines}}}\nSYNONYMS = {{\n{synonyms}}}\n"
    )
    missing = sorted(with_derivatives() - table.keys())
    print(f"{len(table)} rows. Operations with a derivative of their own, and no row: {' '.join(missing)}")


def with_derivatives():
    listing = Path(torchgen.__file__).with_name("packaged") / "autograd" / "derivatives.yaml"
    names = re.findall(r"^- name: ([a-z]\w*)", listing.read_text(), re.MULTILINE)
    return {
        re.sub("^(linalg|special|fft)_", "", name).rstrip("_") for name in names if "backward" not in name
    }


if __name__ == "__main__":
    main(sys.argv[1:])
