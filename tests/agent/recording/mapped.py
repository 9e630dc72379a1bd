"""A recording as the product reads it: findings, the state of each module, and the gradient map."""

from pathlib import Path

from gradsense.cli.map.json import as_json
from gradsense.gradient_map.view import map_of
from gradsense.rules.judge import judge
from gradsense.workspace.workspace import Workspace


def sample(name, argument=None):
    text = (Path(__file__).parent / "maps" / f"{name}.txt").read_text(encoding="utf-8")
    return text.replace("sys.argv[1]", repr(argument))


class Mapped:
    def __init__(self, recording):
        assert not recording.error and not recording.notes, (recording.error, recording.notes)
        transcript, source = recording.transcript, Workspace().source
        self.recording, self.report = recording, transcript.report("finished")
        assert self.report.notes == ()
        self.findings = judge(self.report.evidence, source).findings
        self.map = as_json([map_of(self.report.trace)], source)
        self.terms = {term["name"]: term for term in self.map["terms"]}
        self.rows = {row.module: row for row in self.report.flow}
        self.statuses = {name: row.status for name, row in self.rows.items()}

    def line(self, number):
        return self.recording.lines[number - 1].strip()

    @property
    def faults(self):
        return [(f.severity, f.rule, self.line(f.span.line)) for f in self.findings if f.severity != "info"]

    def states(self, term):
        return {name: cell["state"] for name, cell in self.terms[term]["modules"].items()}

    def stops(self, term, module):
        return [self.line(stop["line"]) for stop in self.terms[term]["modules"][module]["stops"]]
