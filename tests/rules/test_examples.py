"""Each rule's own examples, checked and run."""

import ast
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import pytest

from gradsense import facts
from gradsense.facts.modes import Proof
from gradsense.rules import pages
from gradsense.rules.catalogue import FAMILY_OF, RULES, rules_for
from repairing import assert_is_cured, findings, fixed, fixed_live, goes_wrong, observed, run, trains_like

DOCS = Path(__file__).parents[2] / "docs" / "rules"
STATIC = [name for name, rule in RULES.items() if not rule.probe_only]
NEED_RANKS = ["unrecorded-all-reduce"]  # tests/probe/test_sharding.py runs it on two
NEED_MODELS = ["unused-parameter"]  # tests/cli/test_library.py runs it under --models
WITHOUT_FIX = {
    "aliased-copy",
    "unrecorded-all-reduce",
    "backward-on-module",
    "forgotten-term",
    "hidden-input",
    "misplaced-gradient",
    "no-double-backward",
    "rebuilt-optimizer",
    "factory-under-no-grad",
    "syntax-error",
    "unused-suppression",
}


@pytest.mark.parametrize("name", STATIC)
def test_bad_is_reported_once_and_good_is_not(name):
    rule = RULES[name]
    assert {found.rule for found in findings(rule.bad)} == {name}
    assert findings(rule.good) == []


@pytest.mark.parametrize("name", [name for name in RULES if name not in STATIC + NEED_MODELS])
def test_a_run_reports_bad(name, tmp_path):
    assert [found.rule for found in observed(RULES[name].bad, tmp_path)] == [name]


@pytest.mark.parametrize("name", RULES)
def test_a_run_is_quiet_on_good(name, tmp_path):
    assert observed(RULES[name].good, tmp_path) == []


@pytest.mark.parametrize("name", [name for name in RULES if RULES[name].family != "source"])
def test_a_run_offers_the_right_fix_or_none(name, tmp_path):
    rule = RULES[name]
    repaired = fixed_live(rule.bad, tmp_path)
    assert repaired == rule.bad or trains_like(repaired, rule.good), repaired


@pytest.mark.parametrize("name", [name for name in RULES if name not in ("syntax-error", *NEED_RANKS)])
def test_examples_do_what_the_page_says(name):
    rule = RULES[name]
    run(rule.good)
    if rule.severity == "info" or rule.family == "retention":
        assert trains_like(rule.bad, rule.good)
    else:
        assert goes_wrong(rule.bad, rule.good)


@pytest.mark.parametrize("name", [name for name in STATIC if name not in WITHOUT_FIX])
def test_fix_gives_the_gradients_of_the_good_example(name):
    rule = RULES[name]
    assert_is_cured(rule.bad, rule.good)
    if rule.severity != "info":
        assert fixed(rule.bad, unsafe=False) == rule.bad


@pytest.mark.parametrize("name", sorted(WITHOUT_FIX - {"syntax-error"}))
def test_advice_stands_in_for_a_fix(name):
    assert all(found.help and not found.fixes for found in findings(RULES[name].bad))


def test_catalogue_agrees_with_the_files():
    assert {rule.name: rule.family for rule in RULES.values()} == FAMILY_OF
    for rule in RULES.values():
        assert all(wrong in rule.bad for wrong in rule.corrections), rule.name
        ast.parse(rule.good)


def test_every_fact_has_a_rule():
    modules = (import_module(f"{facts.__name__}.{found.name}") for found in iter_modules(facts.__path__))
    kinds = {kind for module in modules for kind in vars(module).values() if _is_fact(kind)}
    assert kinds
    assert [kind for kind in kinds if not rules_for(kind)] == [Proof]  # it only backs other facts


def _is_fact(kind):
    return getattr(kind, "_fields", ())[:1] == ("site",)


def test_pages_are_current():
    """`make pages` writes them."""
    written = {page.name: page.read_text(encoding="utf-8") for page in DOCS.iterdir()}
    assert written == pages.manual(RULES.values())


def test_a_loss_that_is_no_scalar_is_offered_both_reductions(tmp_path):
    program = "import torch\nloss = torch.nn.Linear(4, 1)(torch.randn(8, 4))\nloss.backward()\n"
    [found] = observed(program, tmp_path)
    assert found.rule == "autograd-error"
    assert [fix.title.split()[2] for fix in found.fixes] == ["mean", "sum"]
