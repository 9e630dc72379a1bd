"""`make score`: both witnesses and the fixes on every program in tests/cases, judged by the oracles."""

import argparse
from collections import Counter

from casebook import programs
from score.cases import REPAIRS, scored

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("only", nargs="*", help="keep the programs whose path has one of these texts")
parser.add_argument("--jobs", type=int, default=2)
args = parser.parse_args()

chosen = [p for p in programs() if not args.only or any(text in str(p.path) for text in args.only)]
totals = {"check": Counter(), "run": Counter()}
for program, scores in zip(chosen, scored(chosen, args.jobs), strict=True):
    for witness, score in scores.items():
        can_find = bool(program.cause) and (program.in_source or witness == "run")
        totals[witness].update(faults=can_find, found=can_find and score.found, false=score.false_alarm)
        totals[witness][score.repair] += 1
        if score.false_alarm or score.repair in ("partial", "hidden", "broken"):
            print(
                f"{program.name}: {witness}: {'false alarm ' * score.false_alarm}{score.repair}", flush=True
            )
for witness, total in totals.items():
    alarms = f"false alarms in {total['false']} of {len(chosen)} programs"
    print(f"{witness}: found {total['found']} of {total['faults']}; {alarms}")
print("check --fix --unsafe-fixes:", ", ".join(f"{totals['check'][repair]} {repair}" for repair in REPAIRS))
