"""The states of the random generators, to tell whether some code has drawn from them."""

from __future__ import annotations

import random
import sys

import torch


def states(with_torch: bool = True) -> list[object]:
    found: list[object] = [random.getstate()]
    if "numpy.random" in sys.modules:
        _, words, position, *_ = sys.modules["numpy.random"].get_state()
        found += [words.tobytes(), position]
    if with_torch and torch.backends.mps.is_available():
        found.append(torch.mps.get_rng_state().tolist())
    generators = (torch.default_generator, *torch.cuda.default_generators) if with_torch else ()
    return found + [generator.get_state().tolist() for generator in generators]
