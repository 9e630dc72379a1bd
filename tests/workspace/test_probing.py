"""Merging the two witnesses, unsaved texts, and the verdict on a fix."""

import sys
import threading

import pytest

from gradsense.facts import Evidence, Observation
from gradsense.facts.graph import Cut
from gradsense.findings import Edit, Finding, Fix, Related, Span
from gradsense.probe import report as live
from gradsense.source.text import Source
from gradsense.workspace.probing.job import Job, JobListener, Outcome
from gradsense.workspace.probing.merging import merge
from gradsense.workspace.probing.prober import Prober
from gradsense.workspace.probing.verifying import compare, verify
from gradsense.workspace.report import CheckReport
from gradsense.workspace.workspace import Workspace
from probing import CUT_LINE, LOOP, MODEL, SOUND_MODEL


def finding(line, witness="probe", rule="graph-cut", severity="error", column=1, fix=None):
    span = Span("/a.py", line, column, line, 20)
    fixes = (Fix(fix, "unsafe", (Edit(span, fix),)),) if fix else ()
    observed = "measured" if witness == "probe" else ""
    return Finding(rule, severity, witness, span, fixes=fixes, evidence=(witness,), observed=observed)


@pytest.mark.parametrize(
    ("ending", "findings", "advice"),
    [
        ("stopped", [], "pass --steps 120, and a --timeout that allows it."),
        ("timeout", [finding(3, severity="info")], "raise --timeout."),
        ("stopped", [finding(3)], ""),
        ("finished", [], ""),
    ],
)
def test_a_clean_run_that_is_cut_short_says_how_to_look_further(ending, findings, advice):
    report = live.Report(Evidence("probe", [], []), ending, steps=12, backwards=12)
    outcome = Outcome(Job("/a.py"), Workspace(), CheckReport([], findings, [], {}), [], report)
    assert outcome.summary.partition("to look further, ")[2] == advice


def test_one_fault_is_one_finding_with_the_static_fix_first():
    [merged] = merge([finding(3, "static", fix="read")], [finding(3, column=5, fix="run")])
    assert (merged.evidence, merged.observed) == (("static", "probe"), "measured")
    assert [fix.title for fix in merged.fixes] == ["read", "run"]


def test_one_site_has_one_finding_even_under_rules_of_two_families():
    static = finding(3, "static", "missing-create-graph")
    [merged] = merge([static], [finding(3, rule="saved-tensor-overwritten")])
    assert merged.evidence == ("static", "probe")


def test_two_ends_of_one_fault_are_one_finding_that_shows_both():
    static, live = finding(3, "static"), finding(7)
    assert len(merge([static], [live])) == 2
    live = live._replace(related=(Related(static.span, "it is read here"),))
    [merged] = merge([static], [live])
    assert (merged.span, [related.span for related in merged.related]) == (static.span, [live.span])
    assert len(merge([static._replace(rule="graph-reused")], [live])) == 2


def test_a_run_withdraws_no_fault_but_outranks_advice_on_spelling():
    static = [finding(3, "static"), finding(5, "static", "uncalled-method", "info")]
    assert merge(static, [finding(5)]) == [static[0], finding(5)]


def outcome(findings=(), ending="finished", backwards=3, starved=(), failure="", **statuses):
    parameters = tuple(live.ParameterFlow(name, status) for name, status in statuses.items())
    facts = [Observation(Cut(found.span, "detach", "parameters", starved)) for found in findings]
    report = live.Report(
        Evidence("probe", facts, ()),
        ending,
        failure,
        "RuntimeError: freed",
        backwards=backwards,
        flow=(live.ModuleFlow("net", "Net", "healthy", parameters=parameters),),
    )
    seen = [found for found in findings if "probe" in found.evidence]
    return Outcome(Job("/a.py"), Workspace(), CheckReport([], findings, [], {}), seen, report)


FAULT = [finding(3)]
LEAK = [finding(3, rule="gradient-leak")]
STARVING = outcome(FAULT, starved=("a",), a="none", b="healthy")
RAISING = outcome(FAULT, "autograd-error", backwards=0)


@pytest.mark.parametrize(
    ("before", "after", "accepted", "reason"),
    [
        (STARVING, outcome(a="healthy", b="healthy"), True, "gradients now reach 2 of 2 parameters"),
        (RAISING, outcome(a="healthy"), True, "no longer raises"),
        (RAISING, outcome([finding(9)], a="healthy"), True, "no longer raises"),
        (outcome(FAULT, a="healthy"), outcome(a="healthy"), True, "no longer shows the fault"),
        (outcome([finding(3, "static")], a="healthy"), outcome(a="healthy"), True, "gone from the code"),
        (outcome(FAULT, teacher="not-optimised"), outcome(teacher="none"), True, "no gradient is lost"),
        (outcome(FAULT, a="healthy"), outcome(renamed="healthy"), True, "no gradient is lost"),
        (
            outcome(LEAK, a="healthy", b="healthy"),
            outcome(a="healthy", b="zero"),
            True,
            "no gradient is lost",
        ),
        (outcome(LEAK, a="healthy", b="healthy"), outcome(a="healthy", b="none"), False, "b loses"),
        (STARVING, outcome(a="healthy", b="zero"), False, "b loses its gradient"),
        (STARVING, STARVING, False, "still there"),
        (STARVING, outcome(a="zero", b="healthy"), False, "a still gets no gradient"),
        (STARVING, outcome(a="healthy", b="none"), False, "b loses its gradient"),
        (STARVING, outcome(a="healthy", b="vanishing"), False, "b loses its gradient"),
        (STARVING, outcome(a="round-off", b="healthy"), False, "a still gets no gradient"),
        (STARVING, outcome(a="redundant", b="spiking"), True, "gradients now reach 2 of 2 parameters"),
        (STARVING, outcome(a="healthy", b="non-finite"), False, "b loses its gradient"),
        (STARVING, outcome(), False, "only 0 parameters"),
        (STARVING, outcome(backwards=0), False, "no backward"),
        (STARVING, outcome([finding(9)], a="healthy", b="healthy"), False, "another fault"),
        (STARVING, outcome(ending="crashed", failure="NameError"), False, "NameError"),
        (RAISING, outcome([finding(9)], "autograd-error"), False, "raises RuntimeError"),
    ],
)
def test_the_verdict_on_a_fix(before, after, accepted, reason):
    verification = compare(before, after, [(before.findings[0], Fix("", "unsafe", ()))], {})
    assert verification.accepted is accepted
    assert reason in verification.reason


@pytest.mark.parametrize(
    ("before", "after", "stops", "doubt"),
    [
        (STARVING, outcome(a="healthy", b="healthy"), False, ""),
        (RAISING, outcome(a="healthy"), False, ""),
        (RAISING, outcome(), False, "that may be all"),
        (RAISING, outcome(a="healthy", b="none"), False, "that may be all"),
        (outcome(LEAK, a="healthy"), outcome(a="healthy"), True, "the fix stops a gradient"),
        (
            outcome([finding(3, "static")], a="healthy"),
            outcome(a="healthy"),
            False,
            "no run showed this fault",
        ),
        (
            outcome(FAULT, starved=("a", "b"), a="none", b="none"),
            outcome(a="healthy", b="none"),
            False,
            "b still gets no gradient",
        ),
    ],
)
def test_a_fix_is_verified_only_if_the_run_leaves_no_doubt(before, after, stops, doubt):
    verification = compare(before, after, [(before.findings[0], Fix("", "unsafe", (), stops=stops))], {})
    assert (verification.accepted, verification.is_verified(before.findings[0])) == (True, not doubt)
    assert doubt in verification.sentence(before.findings[0])


def test_a_fix_that_only_stops_the_error_is_refused():
    after = outcome(a="none")
    after = after._replace(report=after.report._replace(steps=3))
    verification = compare(RAISING, after, [(FAULT[0], Fix("", "unsafe", ()))], {})
    assert verification[:2] == (False, "the fix only stops the error: no step trains anything")


def test_the_verdict_says_what_did_not_run():
    after = outcome(ending="stopped", a="healthy", b="healthy")
    after = after._replace(report=after.report._replace(steps=1000), unreached=[Span("/a.py", 40, 1, 40, 9)])
    verification = compare(STARVING, after, [(FAULT[0], Fix("", "unsafe", ()))], {})
    assert verification.sentence(FAULT[0]).endswith(
        "Not run: what follows step 1,000; the backward and step calls at /a.py:40"
    )


def test_unsaved_texts_are_probed_with_progress_and_fixes_tried_in_memory(project):
    project.write({"model.py": SOUND_MODEL, "train.py": "raise SystemExit('stale')"})
    model, train = str(project.root / "model.py"), str(project.root / "train.py")
    sources = {model: Source(model, MODEL), train: Source(train, "from model import *" + LOOP)}
    progress, early = [], []
    prober = Prober()
    listener = JobListener(on_progress=progress.append, on_findings=early.append)
    before = prober.probe(Job(train, python=sys.executable, sources=sources), listener)
    [fault] = before.findings
    assert (fault.span.path, fault.span.line, before.report.redirected) == (model, CUT_LINE, ())
    assert early[0][0].span.line == CUT_LINE
    assert any(text.startswith("train.py:") for text in progress)

    moved_cut = Fix("move the cut", "unsafe", (Edit(fault.span, "hidden.detach() + 0"),))
    assert not verify(prober, before, [(fault, moved_cut)]).accepted
    assert verify(prober, before, [(fault, fault.fixes[0])]).reason == "gradients now reach 4 of 4 parameters"
    assert project.read("model.py") == SOUND_MODEL


def test_a_probe_can_be_cancelled_from_another_thread(project):
    project.write({"train.py": "import time; print('started'); time.sleep(600)"})
    cancel = threading.Event()
    listener = JobListener(on_output=lambda text: cancel.set(), cancel=cancel)
    assert (
        Prober()
        .probe(Job(str(project.root / "train.py")), listener)
        .summary.startswith("The probe was cancelled")
    )
