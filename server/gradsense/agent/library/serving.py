"""The probe of `--models`: imports each file once, and exercises each of its classes."""

from __future__ import annotations

import functools
import itertools
import os
import sys
import time
import warnings
from types import ModuleType

import torch

from ..models import options, project
from ..protocol import ModuleClass, Request, Scratch
from ..recording.core import syntax
from .exercising import Exercise, reason_for
from .forks import Forks
from .importing import Importer


def run(request: Request, scratch: Scratch) -> None:
    """Call it with the recorder off."""
    classes = [ModuleClass(*row) for row in request.classes]
    torch.set_num_threads(1)  # each core has a class of its own, and a pool of threads survives no fork
    torch.optim.SGD([torch.zeros(())], lr=1).zero_grad()  # imports a second's worth of torch, once for all
    warnings.simplefilter("ignore")
    with open(os.devnull, "w") as nowhere:  # hundreds of classes would print at once
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    sys.argv[1:] = request.args
    options.require_none()
    importer, forks = Importer(scratch, classes), Forks(scratch, request.forks, request.seconds)
    for path, group in itertools.groupby(classes, key=lambda one: one.path):
        in_file = list(group)
        try:
            module = importer.module_of(in_file[0])
        except BaseException as error:
            for one in in_file:
                scratch.send("settled", number=one.number, outcome="not-imported", reason=reason_for(error))
            continue
        for one in in_file:
            _read_ahead(module.__file__ or path, one.name)
            work = functools.partial(_exercise, request, scratch, one, module)
            if request.forks:
                forks.start(one.number, work)
            else:
                scratch.send("exercising", number=one.number)
                work()
    forks.wait()


def _read_ahead(path: str, name: str) -> None:
    """Fills the caches of the recorder and of the search, which each fork would fill anew."""
    syntax.tree_of(path)
    for call, file in project.calls(path, name):
        project.constant(call, file)


def _exercise(request: Request, scratch: Scratch, wanted: ModuleClass, module: ModuleType) -> None:
    def send(trial: dict[str, object]) -> None:
        scratch.send("trial", number=wanted.number, **trial)

    began = time.process_time()
    try:
        outcome, reason = Exercise(module, wanted, send, request.steps, request.seconds).run()
    except BaseException as error:
        outcome, reason = "failed", reason_for(error)
    seconds = round(time.process_time() - began, 3)
    scratch.send("settled", number=wanted.number, outcome=outcome, reason=reason, seconds=seconds)
