"""Samples are Python blocks in Markdown. Only lines that end in `# <- Fact` give a fact, and that one.

`# <- order` stands for any finding of the rules that read the timeline. A block under a heading that
says "fragment" is analysed as it is; the others follow PRELUDE, and can be run.
"""

import re
from pathlib import Path
from typing import NamedTuple

from gradsense.facts import Evidence
from gradsense.flow.analysis import analyse
from gradsense.rules.judge import judge
from gradsense.source.text import Source

PRELUDE = """\
import copy, itertools, math, numpy as np, torch, torch.nn.functional as F
from torch import nn, optim
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 4))
enc, dec = nn.Linear(4, 4), nn.Linear(4, 4)
x, y, labels = torch.randn(6, 4), torch.randn(6, 4), torch.randint(4, (6,))
def train(loss_of, *parts):
    opt = optim.SGD([p for part in parts for p in part.parameters()], lr=0.01)
    for _ in range(3):
        opt.zero_grad()
        loss_of().backward()
        opt.step()
"""
ONLY_WHEN_MARKED = {"DataUse", "LegacyUse", "Proof", "EvaluationWithGraph", "FactoryUnderNoGrad"}
BLOCK = re.compile(r"^## ([^\n]+)\n(?:(?!^## ).)*?^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


class Sample(NamedTuple):
    name: str
    text: str
    runnable: bool

    @property
    def expected(self):
        marks = (re.search(r"# <- (\w+)", line) for line in self.text.split("\n"))
        return {(number, mark[1]) for number, mark in enumerate(marks, 1) if mark}


class Files:
    def __init__(self, **texts):
        self.sources = {name: Source(f"{name}.py", text) for name, text in texts.items()}

    def module(self, name, level, importer):
        return self.sources.get(name)

    def search(self, pattern, near):
        return [source for source in self.sources.values() if re.search(pattern, source.text)]

    def documents(self, key, near):
        return []

    def texts(self, suffixes, pattern, near):
        return []

    def is_module_class(self, dotted_name):
        return dotted_name == "installed.Block"


def samples():
    for path in sorted(Path(__file__).with_name("samples").glob("*.md")):
        for title, code in BLOCK.findall(path.read_text()):
            runnable = "fragment" not in title
            yield Sample(f"{path.stem}: {title}", PRELUDE + code if runnable else code, runnable)


def facts_of(text, **others):
    return [fact for fact, *_ in analyse(Source("main.py", text), Files(**others)).evidence.observations]


def reported(sample):
    source = Source("main.py", sample.text)
    evidence = analyse(source, Files()).evidence
    found = {(fact.site.line, type(fact).__name__) for fact, *_ in evidence.observations}
    order = judge(Evidence("static", (), evidence.timelines), lambda path: source).findings
    found |= {(finding.span.line, "order") for finding in order if finding.severity != "info"}
    return {entry for entry in found if entry[1] not in ONLY_WHEN_MARKED or entry in sample.expected}
