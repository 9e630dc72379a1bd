"""Checks, fixes and runs small programs in this process."""

import ast
import contextlib
import io
import re
import runpy
import sys
import tokenize
import warnings
from types import SimpleNamespace
from unittest import mock

from flow.sampling import Files
from gradsense.facts import Evidence
from gradsense.findings import Span
from gradsense.flow.analysis import analyse
from gradsense.probe.decoding import Decoder
from gradsense.probe.transcript import Transcript
from gradsense.rules.judge import judge
from gradsense.source.editing import Revision
from gradsense.source.text import Source
from gradsense.workspace.fixing import applicable, fix
from gradsense.workspace.gate import vetted
from gradsense.workspace.workspace import Options, Workspace

PATH = "/project/train.py"
_GROUPS = []


def with_preview():
    return Workspace(Options(overrides={"preview": True}))


def _opened(text):
    workspace = with_preview()
    workspace.open(Source(PATH, text))
    report = workspace.check([PATH])
    assert not report.problems
    return workspace, report


def findings(text):
    return vetted(*_opened(text)).findings


def faults(text):
    return [(found.rule, found.span.line) for found in findings(text) if found.severity != "info"]


def fixed(text, *, unsafe=True):
    """The text after `--fix`. The fixes must settle, and the result must compile."""
    result = fix(*_opened(text), unsafe=unsafe)
    assert not result.report.problems
    return result.workspace.source(PATH).text


def recorded(text, folder):
    """The facts that the recorder sends during a run, and its record of the run."""
    from gradsense.agent.recording.recorder import Recorder

    program = folder / f"run{len(list(folder.iterdir()))}.py"  # the recorder reads each file only once
    program.write_text(text, encoding="utf-8")
    facts = []
    listener = SimpleNamespace(fact=facts.append, backward=lambda site: None, step=lambda site: None)
    recorder = Recorder(str(program).__eq__, listener)
    complete = True
    with _fresh_start():
        recorder.install()
        try:
            try:
                runpy.run_path(str(program), run_name="__main__")
            except Exception as error:
                complete = False
                recorder.explain(error)
            return facts, recorder.finish(complete)
        finally:
            recorder.uninstall()


def transcribed(facts, record, decoder):
    """A recording as a probe would have heard and judged it."""
    transcript = Transcript(decoder)
    for fact in facts:
        transcript.add_fact(fact)
    transcript.add_record(record)
    return transcript


def observed_with_notes(text, folder):
    """What the rules make of a run under the recorder alone, and the notes on what it failed to observe."""
    report = transcribed(*recorded(text, folder), Decoder(lambda path: PATH)).report("finished")
    verdict = judge(report.evidence, lambda path: Source(PATH, text))
    assert not verdict.failures
    return verdict.findings, report.notes


def observed(text, folder):
    """What the rules make of a run under the recorder, without any static analysis."""
    found, notes = observed_with_notes(text, folder)
    assert not notes
    return [finding for finding in found if finding.severity != "info"]


def fixed_live(text, folder):
    """The text after taking the first fix that a run offers, and running again until none is left."""
    for _ in range(5):
        repair = next(
            filter(None, (applicable(found, unsafe=True) for found in observed(text, folder))), None
        )
        if not repair:
            return text
        text = Revision(Source(PATH, text), repair.edits).after.text
    raise AssertionError(f"the fixes do not settle:\n{text}")


def fixed_from_whole_lines(text):
    """The text after each first fix, when every place is known only by its line, as on an old Python."""
    source = Source(PATH, text)

    def blurred(record):
        spans = {name: span for name, span in record._asdict().items() if isinstance(span, Span)}
        lines = {name: (span, len(source.lines[span.end_line - 1]) + 1) for name, span in spans.items()}
        return record._replace(
            **{name: s._replace(column=1, end_column=end) for name, (s, end) in lines.items()}
        )

    _, observations, timelines, _ = analyse(source, Files()).evidence
    evidence = Evidence(
        "static",
        [seen._replace(fact=blurred(seen.fact)) for seen in observations],
        [timeline._replace(events=list(map(blurred, timeline.events))) for timeline in timelines],
    )
    verdict = judge(evidence, lambda path: source)
    assert not verdict.failures
    repairs = [applicable(found, unsafe=True) for found in verdict.findings if found.severity != "info"]
    return [Revision(source, repair.edits).after.text for repair in repairs if repair]


def choices(text):
    """The text after each fix that is offered, whether or not `--fix` would apply it."""
    offered = [repair for found in findings(text) if found.severity != "info" for repair in found.fixes]
    return [Revision(Source(PATH, text), repair.edits).after.text for repair in offered]


@contextlib.contextmanager
def _fresh_start():
    import torch

    def destroy_and_keep(destroy=torch.distributed.destroy_process_group):
        # If DDP drops the last reference to a group, it waits for gloo's threads while it holds the GIL.
        _GROUPS.append(torch.distributed.group.WORLD)
        destroy()

    torch.manual_seed(0)
    try:
        with (
            contextlib.redirect_stdout(sys.stderr),
            warnings.catch_warnings(action="ignore"),
            mock.patch("torch.distributed.destroy_process_group", destroy_and_keep),
        ):
            yield
    finally:
        torch.set_grad_enabled(True)


def annotated(text):
    """The same program as someone else might have typed it: with tabs, and a comment on every line."""
    lines = re.sub(r"(?m)^( {4})+", lambda match: "\t" * (len(match[0]) // 4), text).split("\n")
    return "\n".join(f"{line}  # café {n}" if line.strip() else line for n, line in enumerate(lines))


def comments(text):
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    return {token.string for token in tokens if token.type == tokenize.COMMENT}


def run(text):
    """The value and gradient of every leaf that the program leaves behind, by name."""
    import torch

    namespace = {"__name__": "__main__"}
    with _fresh_start():
        exec(compile(text, PATH, "exec"), namespace)
    leaves = {}
    for name, value in namespace.items():
        if isinstance(value, torch.nn.Module):
            leaves |= {f"{name}[{index}]": leaf for index, leaf in enumerate(value.parameters())}
        elif isinstance(value, torch.Tensor) and value.requires_grad and value.is_leaf:
            leaves[name] = value
    return {name: (leaf.detach(), leaf.grad) for name, leaf in leaves.items()}


def trains_like(text, reference):
    """Whether two programs end with the same weights, and with the same gradients where they take no step."""
    import torch

    def same(got, wanted):
        if got is None or wanted is None:
            return got is wanted
        return got.shape == wanted.shape and torch.allclose(got, wanted, atol=1e-5, rtol=1e-4)

    got, wanted = run(text), run(reference)
    compared = 1 if re.search(r"\.step\(|\.grad\b(?!\()", reference) else 2
    return all(name in got and all(map(same, got[name][:compared], wanted[name])) for name in wanted)


def goes_wrong(text, reference):
    try:
        return not trains_like(text, reference)
    except (RuntimeError, ValueError, TypeError, AttributeError, AssertionError, IndexError):
        return True


def assert_is_cured(bad, good):
    """What every fix is held to."""
    repaired = fixed(bad)
    assert repaired != bad, "no fix was offered"
    assert faults(repaired) == [], repaired
    assert fixed(repaired) == repaired
    assert trains_like(repaired, good), repaired
    retyped = fixed(annotated(bad))
    assert comments(retyped) == comments(annotated(bad))
    assert not re.search(r"(?m)^\t* +[^\s#]", retyped), retyped
    assert ast.dump(ast.parse(retyped)) == ast.dump(ast.parse(repaired)), retyped
