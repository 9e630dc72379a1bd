"""The three measures. Each takes the rows of its table for one repository, and yields their results."""

from collections import Counter
from typing import NamedTuple

from ecosystem.clones import alarms


class Result(NamedTuple):
    what: str
    group: str  # the figures are summed by this
    rules: tuple[str, ...]  # those that reported it; none for a miss


def precision(clones, rows):
    """Every alarm in the code as it stands."""
    for row in rows:
        with clones.tree(row["repo"], row["sha"]) as folder:
            for path, line, rule in dict.fromkeys(alarms(folder)):
                yield Result(place(row["repo"], path, line, rule), rule, (rule,))


def history(clones, rows):
    """A bug is found by a rule that fires on a line of its cause, and less often in that file once fixed."""

    def alarms_at(row, commit):
        with clones.tree(row["repo"], row[commit]) as folder:
            return [alarm for alarm in alarms(folder, row["scope"]) if alarm.path == row["path"]]

    for row in rows:
        before = alarms_at(row, "buggy_sha")
        ranges = [part.split("-") for part in row["cause_lines"].split(",")]
        rules = {a.rule for a in before if any(int(ends[0]) <= a.line <= int(ends[-1]) for ends in ranges)}
        if rules:
            rules &= set(Counter(a.rule for a in before) - Counter(a.rule for a in alarms_at(row, "fix_sha")))
        what = place(row["repo"], row["path"], row["cause_lines"], row["buggy_sha"][:7])
        yield Result(what, row["decidable"], tuple(sorted(rules)))


def plants(clones, rows):
    """An edit is found by a new alarm within a line of it. All edits to a repository are to one commit."""
    with clones.tree(rows[0]["repo"], rows[0]["sha"]) as folder:
        known = {scope: set(alarms(folder, scope)) for scope in {row["scope"] for row in rows}}
        for row in rows:
            file = folder / row["path"]
            original = file.read_bytes()
            file.write_bytes(_planted(original.decode(), row).encode())
            new = set(alarms(folder, row["scope"])) - known[row["scope"]]
            file.write_bytes(original)
            rules = {alarm.rule for alarm in new if _is_about(alarm, row)}
            what = place(row["repo"], row["path"], row["line"], row["kind"])
            yield Result(what, row["kind"], tuple(sorted(rules)))


def place(repo, path, line, detail):
    return f"{repo} {path}:{line} {detail}"


def _planted(text, row):
    """`prefix` and `suffix` go around the columns; with the prefix `=`, the suffix replaces them."""
    lines, index = text.split("\n"), int(row["line"]) - 1
    line, start, end = lines[index], int(row["start_col"]), int(row["end_col"])
    kept = "" if row["prefix"] == "=" else row["prefix"] + line[start:end]
    lines[index] = line[:start] + kept + row["suffix"] + line[end:]
    return "\n".join(lines)


def _is_about(alarm, row):
    if row["kind"] == "no-zero-grad":  # the finding belongs on the backward, wherever that is
        return alarm.rule == "missing-zero-grad"
    return alarm.path == row["path"] and abs(alarm.line - int(row["line"])) <= 1
