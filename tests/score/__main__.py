"""`make score`: both witnesses, the fixes and the rewrites on every program in tests/cases."""

import argparse
from collections import Counter
from pathlib import Path

from accepted import compare
from casebook import ROOT, programs
from score.cases import ASPECTS, REPAIRS, scored

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("only", nargs="*", help="keep the programs whose path has one of these texts")
parser.add_argument("--jobs", type=int, default=2)
parser.add_argument(
    "--accept", action="store_true", help="make this the run that later ones are compared with"
)
args = parser.parse_args()


def name_of(program):
    return program.path.relative_to(ROOT).as_posix()


def is_chosen(name):
    return not args.only or any(text in name for text in args.only)


def outcome(program, witness, score):
    result = ("found" if score.found else "missed") if program.cause else "quiet"
    return f"{witness} {'false alarm' if score.false_alarm else result} {score.repair}".rstrip()


chosen = [program for program in programs() if is_chosen(name_of(program))]
totals = {"check": Counter(), "run": Counter()}
outcomes, unstable, pairs = {}, 0, Counter()
for program, (scores, differences, rewrites) in zip(chosen, scored(chosen, args.jobs), strict=True):
    name = name_of(program)
    told = [outcome(program, *pair) for pair in scores.items()]
    if differences is not None:
        pairs.update(["both", *differences], differing=bool(differences))
        told += [f"differ in {' and '.join(differences)}"] if differences else []
    outcomes[name] = ", ".join(
        told + [f"changed by {rewrite}" for rewrite in rewrites] + [*scores["run"].notes]
    )
    unstable += bool(rewrites)
    for witness, score in scores.items():
        can_find = bool(program.cause) and (program.in_source or witness == "run")
        totals[witness].update(faults=can_find, found=can_find and score.found, false=score.false_alarm)
        totals[witness][score.repair] += 1
    if rewrites or any(score.false_alarm or score.repair not in ("", "cured") for score in scores.values()):
        print(f"{name}: {outcomes[name]}", flush=True)
for witness, total in totals.items():
    print(f"{witness}: found {total['found']} of {total['faults']};", end=" ")
    print(f"false alarms {total['false']} in {len(chosen)}")
print(f"both: found {pairs['both']}; differ on {pairs['differing']}:", end=" ")
print(", ".join(f"{pairs[aspect]} in {aspect}" for aspect in ASPECTS))
print(f"rewrites: changed the findings of {unstable} in {len(chosen)}")
print("check --fix --unsafe-fixes:", ", ".join(f"{totals['check'][repair]} {repair}" for repair in REPAIRS))
compare(Path(__file__).with_name("accepted.tsv"), outcomes, is_chosen, accept=args.accept)
