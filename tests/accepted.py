"""The last accepted run of a scorer: a table of what became of each thing that it scores."""

import csv


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def compare(path, outcomes, was_scored, *, accept):
    """Prints how `outcomes` differ from the table at `path` and, with `accept`, writes them to it.

    Rows for which `was_scored` is false lie outside this run, and stay as they are.
    """
    before = {row["what"]: row["outcome"] for row in rows(path)} if path.exists() else {}
    after = {what: outcome for what, outcome in before.items() if not was_scored(what)} | outcomes
    changed = sorted(what for what in before | after if before.get(what) != after.get(what))
    print(f"\ndifferences from the last accepted run: {len(changed)}")
    for what in changed:
        print(f"  {what}: {before.get(what, 'absent')} -> {after.get(what, 'absent')}")
    if accept:
        lines = [f"{what}\t{outcome}\n" for what, outcome in [("what", "outcome"), *sorted(after.items())]]
        path.write_text("".join(lines), encoding="utf-8")
