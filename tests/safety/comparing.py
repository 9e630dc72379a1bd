"""Runs a working program before and after plain `--fix`."""

import contextlib
import io
import random
import re
import warnings

import numpy as np
import torch

from repairing import PATH, fixed

IMPORTS = """\
import collections
import contextlib
import copy
import functools
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable

"""


def behaviour(text):
    """What it prints, and the values and gradients of the modules and leaves that it leaves behind."""
    output, namespace = io.StringIO(), {"__name__": "__main__"}
    for seed in (torch.manual_seed, np.random.seed, random.seed):
        seed(0)
    with contextlib.redirect_stdout(output), warnings.catch_warnings(action="ignore"), torch.enable_grad():
        exec(compile(text, PATH, "exec", dont_inherit=True), namespace)
        for name, value in namespace.items():
            for leaf in value.parameters() if isinstance(value, torch.nn.Module) else [value]:
                if type(leaf) in (torch.Tensor, torch.nn.Parameter) and leaf.is_leaf:
                    tensors = [each.to_dense().tolist() for each in (leaf, leaf.grad) if each is not None]
                    print(name, leaf.requires_grad, tensors)
    return output.getvalue()


def old_forms(text):
    return len(re.findall(r"(?<!utils)\.data\b|\bVariable\(", text))


def fixed_harmlessly(text):
    after = fixed(text, unsafe=False)
    wanted = behaviour(text)
    if after != text:
        try:
            got = behaviour(after)
        except Exception as error:
            got = repr(error)
        assert got == wanted, after
    return after
