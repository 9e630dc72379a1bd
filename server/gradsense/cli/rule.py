"""`gradsense rule`."""

import argparse

from gradsense.display.escaping import complain
from gradsense.rules.catalogue import RULES
from gradsense.rules.pages import PREVIEW, headline, page
from gradsense.source.settings import unknown
from gradsense.workspace.policy import rule_names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", default="ALL", help="a rule to explain, or a family to list")


def run(args: argparse.Namespace) -> int:
    if args.name in RULES:
        print(page(RULES[args.name]), end="")
        return 0
    rules = [rule for rule in RULES.values() if args.name in (rule.family, "ALL")]
    if not rules:
        complain(unknown("rule or family", args.name, rule_names()))
        return 2
    width = max(len(rule.name) for rule in rules)
    for family in dict.fromkeys(rule.family for rule in rules):
        print(family)
        for rule in rules:
            if rule.family == family:
                print(f"  {rule.name:{width}}  {rule.severity:7}  {headline(rule)}")
    if any(rule.preview for rule in rules):
        print(f"\nA rule in preview is {PREVIEW}.")
    return 0
