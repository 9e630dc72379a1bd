"""Modules whose constructor keeps something that it computes from parameters, trained for two steps."""

import re
from collections.abc import Iterator

from gradsense.flow import constructors, harness, uses
from gradsense.flow.language.definitions import decorator_names
from gradsense.flow.run import Run
from gradsense.flow.values import Class, Function, Instance

MOST_METHODS = 2


def users(cls: Class) -> list[Function]:
    """The methods that may differentiate such an attribute."""
    return list(_mentioning(cls))[:MOST_METHODS] if cls.computed else []


def _mentioning(cls: Class) -> Iterator[Function]:
    mention = re.compile(rf"\.(?:{'|'.join(map(re.escape, cls.computed))})\b")
    for name, method in sorted(cls.members.items(), key=lambda member: member[0] != "forward"):
        is_plain = type(method) is Function and name != "__init__" and not decorator_names(method)
        if type(method) is Function and is_plain and (name == "forward" or mention.search(method.text)):
            yield method


def run_twice(run: Run, cls: Class, options: constructors.Options, method: Function) -> None:
    module = constructors.build(run, cls, options)
    if type(module) is Instance:
        run.log.proviso = f"when `{constructors.spelled(cls, options)}` is used in training"
        for _ in run.two_passes():
            harness.train_once(run, method, module)
        if run.log.revisits and not uses.may_reach_a_loss(run, method):
            run.log.revisits.clear()
