import os

import pytest

from command import CLEAN, CUT, READ, READ_FIXED
from gradsense.findings import Edit, Finding, Fix, Span
from gradsense.rules.catalogue import RULES
from gradsense.source import files
from gradsense.source.text import Source
from gradsense.workspace import inspection
from gradsense.workspace.fixing import fix, save
from gradsense.workspace.gate import vetted
from gradsense.workspace.workspace import Options, Workspace


@pytest.fixture
def path(project):
    return str(project.write({"a.py": READ}).root / "a.py")


def fix_and_save(workspace, report, write=files.write):
    return save(fix(workspace, report, unsafe=False), report, write)


def rules(report):
    return [finding.rule for finding in report.findings]


def test_unsaved_text_stands_in_until_it_is_closed(path):
    workspace = Workspace()
    workspace.open(Source(path, CUT))
    assert rules(workspace.check([path])) == ["graph-cut"]
    assert rules(workspace.variant([Source(path, CLEAN)]).check([path])) == []
    assert rules(workspace.check([path])) == ["graph-cut"]
    workspace.close(path)
    assert rules(workspace.check([path])) == ["data-attribute"]


def test_an_unchanged_file_is_not_analysed_again(path):
    workspace = Workspace(Options(for_hover=True))
    workspace.open(Source(path, CUT))
    first = workspace.analysis(path)
    workspace.check([path])
    assert workspace.analysis(path) is first
    workspace.open(Source(path, CLEAN))
    assert workspace.analysis(path) is not first


def test_changed_and_broken_settings_are_noticed(project, path):
    workspace = Workspace()
    project.write({"gradsense.toml": 'ignore = ["cut"]'})
    assert rules(workspace.check([path])) == []
    project.write({"gradsense.toml": "ignore = 1"})
    report = workspace.check([path])
    assert rules(report) == ["data-attribute"]
    assert ["expected a list" in problem.message for problem in report.problems] == [True]


def test_library_files_are_told_from_project_files(project):
    project.write(
        {".git/HEAD": "", ".gitignore": "runs/", "gradsense.toml": 'exclude = ["old"]', "e/pyvenv.cfg": ""}
    )
    expected = {"env/a.py": False, "lib/a.py": False, "runs/a.py": True, "old/a.py": True, "e/lib/a.py": True}
    assert {name: Workspace().is_excluded(str(project.root / name)) for name in expected} == expected
    assert Workspace().is_excluded(os.__file__)


def test_a_fault_in_one_rule_loses_only_that_rule(project, path, monkeypatch):
    project.write({"a.py": CUT + "print(model.weight.data)\n"})
    rule = RULES["graph-cut"]
    monkeypatch.setattr(f"{rule.check.__module__}.RULE", rule._replace(check=lambda *_: 1 / 0))
    report = Workspace().check([path])
    assert "data-attribute" in rules(report)
    assert [(where, "graph-cut" in message) for where, message in report.problems] == [(path, True)]


def test_a_fault_in_one_analysis_loses_only_that_file(project, path, monkeypatch):
    other = str(project.write({"b.py": READ}).root / "b.py")
    analyse = inspection.analyse
    monkeypatch.setattr(
        inspection, "analyse", lambda s, *a, **k: analyse(s, *a, **k) if s.path == path else 1 / 0
    )
    report = Workspace().check([path, other])
    assert (rules(report), [problem.path for problem in report.problems]) == (["data-attribute"], [other])


def test_a_file_that_changed_since_the_check_is_left_alone(project, path):
    workspace = Workspace()
    report = workspace.check([path])
    project.write({"a.py": "# new\n" + READ})
    fixed = fix_and_save(workspace, report)
    assert project.read("a.py") == "# new\n" + READ
    assert [problem.message for problem in fixed.report.problems] == [
        "not fixed: it changed while it was being checked"
    ]


def test_a_file_that_changes_just_before_the_write_is_left_alone(project, path):
    def write(before, after):
        project.write({"a.py": "# new\n"})
        files.write(before, after)

    workspace = Workspace()
    fixed = fix_and_save(workspace, workspace.check([path]), write=write)
    assert (project.read("a.py"), fixed.applied, rules(fixed.report)) == ("# new\n", [], ["data-attribute"])


def test_a_failed_write_leaves_the_file_and_no_litter(project, path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    workspace = Workspace()
    fixed = fix_and_save(workspace, workspace.check([path]))
    assert (project.read("a.py"), os.listdir(project.root)) == (READ, ["a.py"])
    assert "No space left" in fixed.report.problems[0].message


def observed(span, *edits):
    fixes = (Fix("", "safe", edits),) if edits else ()
    return Finding("graph-cut", "error", "seen", span, fixes=fixes, evidence=("probe",))


@pytest.mark.parametrize(("text", "problems"), [("(", 0), ("from __future__ import annotations\n", 1)])
def test_a_fix_that_breaks_the_file_is_refused(path, text, problems):
    workspace = Workspace()
    span = Span(path, 3, 1, 3, 1)
    report = workspace.check([path])._replace(findings=[observed(span, Edit(span, text))])
    fixed = fix(workspace, report, unsafe=False)
    assert fixed.changes == []
    assert ["would not parse" in problem.message for problem in fixed.report.problems] == [True] * problems


def test_findings_of_a_probe_move_with_the_fixes(path):
    workspace = Workspace()
    top, name = Span(path, 1, 1, 1, 1), Span(path, 3, 1, 3, 2)
    report = workspace.check([path])
    findings = [observed(top, Edit(top, "import os\n")), observed(name), *report.findings]
    fixed = fix(workspace, report._replace(findings=findings), unsafe=False)
    assert fixed.changes[0].after.text == "import os\n" + READ_FIXED
    assert [finding.span for finding in fixed.report.findings] == [Span(path, 4, 1, 4, 2)]


def test_a_fix_that_cures_nothing_is_withdrawn_and_the_others_are_kept(project, path, monkeypatch):
    def futile(fact, context):
        start = fact.site._replace(column=1, end_column=1)
        yield Finding(
            "graph-cut", "error", "", fact.site, fixes=(Fix("", "safe", (Edit(start, "    pass\n"),)),)
        )

    rule = RULES["graph-cut"]
    monkeypatch.setattr(f"{rule.check.__module__}.RULE", rule._replace(check=futile))
    project.write({"a.py": CUT + "print(model.weight.data)\n"})
    workspace = Workspace()
    fixed = fix(workspace, workspace.check([path]), unsafe=False)
    assert fixed.changes[0].after.text == CUT + "print(model.weight.detach())\n"
    left = vetted(fixed.workspace, fixed.report).findings
    assert [(finding.rule, finding.fixes) for finding in left] == [("graph-cut", ())]
