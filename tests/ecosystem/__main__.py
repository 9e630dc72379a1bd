"""`make ecosystem`: `gradsense check` on public repositories, at the commits that the tables name."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from accepted import compare, rows
from ecosystem import parts
from ecosystem.clones import Clones
from gradsense.rules.catalogue import RULES

PARTS = {
    "precision": (parts.precision, "repos.tsv"),
    "history": (parts.history, "history.tsv"),
    "plants": (parts.plants, "plants.tsv"),
}
VERDICTS = ("true", "harmless", "false", "copy", "unread")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="keep the parts and repositories with one of these texts")
    parser.add_argument("--clones", required=True, help=Clones.__init__.__doc__)
    parser.add_argument("--tables", type=Path, default=Path(__file__).parent)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--accept", action="store_true", help="compare later runs with this one")
    args = parser.parse_args()
    if not args.clones:
        parser.error("say where the clones are: make ecosystem CLONES=folder")

    clones = Clones(args.clones)
    work, missing = _work(args.tables, args.only, clones)
    results = {part: [] for part, _ in work}
    with ThreadPoolExecutor(args.jobs) as pool:
        done = pool.map(lambda key: list(PARTS[key[0]][0](clones, work[key])), work)
        for (part, _), found in zip(work, done, strict=True):
            results[part] += found
    outcomes = {}
    for part, found in results.items():
        shown = _show_precision(found, args.tables) if part == "precision" else _show_recall(part, found)
        outcomes |= {f"{part} {what}": outcome for what, outcome in shown.items()}
    if work:
        accepted = args.tables / "accepted.tsv"
        compare(accepted, outcomes, lambda what: tuple(what.split()[:2]) in work, accept=args.accept)
    if missing:
        print(f"\nnot scored, as the clone or one of its commits is missing: {len(missing)}")
        print(*(f"  https://github.com/{repo} in {clones.path(repo)}" for repo in missing), sep="\n")
    return int(bool(missing) or not work)


def _work(tables, only, clones):
    """The rows to score, by part and repository; and the repositories that cannot be scored."""
    work = {}
    for part, (_, table) in PARTS.items():
        for row in rows(tables / table):
            if not only or any(text in f"{part} {row['repo']}" for text in only):
                work.setdefault((part, row["repo"]), []).append(row)
    chosen = (row for group in work.values() for row in group)
    commits = {(row["repo"], row[column]) for row in chosen for column in row if column.endswith("sha")}
    missing = {repo for repo, commit in commits if not clones.has(repo, commit)}
    return {key: group for key, group in work.items() if key[1] not in missing}, sorted(missing)


def _show_precision(results, tables):
    """Prints the figures, and returns each alarm's verdict."""
    labels = {
        parts.place(row["repo"], row["path"], row["line"], row["rule"]): row["verdict"]
        for row in rows(tables / "findings.tsv")
    }
    verdicts = {result.what: labels.get(result.what, "unread") for result in results}

    def show(title, rules):
        counts = Counter(verdicts[result.what] for result in results if result.group in rules)
        read = counts["true"] + counts["harmless"] + counts["false"]
        share = f"{counts['true'] / read:.0%}" if read else "-"
        print(f"{title:36}", *(f"{counts[verdict]:8}" for verdict in VERDICTS), f"{share:>9}")

    print(f"{'rule':36}", *(f"{verdict:>8}" for verdict in VERDICTS), "precision")
    fired = sorted({result.group for result in results})
    for rule in fired:
        show(rule + " (preview)" * RULES[rule].preview, [rule])
    show("all that are on by default", [rule for rule in fired if not RULES[rule].preview])
    return verdicts


def _show_recall(part, results):
    """Prints the figures, and returns what found each fault."""
    found = [result for result in results if not all(RULES[rule].preview for rule in result.rules)]
    in_preview = sum(bool(result.rules) for result in results) - len(found)
    print(f"\n{part}: found {len(found)} of {len(results)}, and {in_preview} more with --preview")
    hits = Counter(result.group for result in found)
    for group, total in sorted(Counter(result.group for result in results).items()):
        print(f"  {group}: {hits[group]} of {total}")
    return {result.what: ", ".join(result.rules) or "missed" for result in results}


sys.exit(main())
