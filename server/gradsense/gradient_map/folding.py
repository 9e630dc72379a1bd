"""Folds the rows of repeated blocks into one, as `blocks.{0-31}.attention`."""

from collections.abc import Hashable, Iterable, Mapping
from itertools import accumulate, groupby, pairwise


def collapsed(looks: Mapping[str, Hashable], others: Iterable[str]) -> dict[str, list[str]]:
    """The outermost modules in which every row looks the same, and those rows. `others` look different."""
    inside: dict[str, set[Hashable]] = {}
    for name, look in (*((name, None) for name in others), *looks.items()):
        for prefix in _prefixes(name):
            inside.setdefault(prefix, set()).add(look)
    groups: dict[str, list[str]] = {}
    for name in looks:
        groups.setdefault(next((p for p in _prefixes(name) if len(inside[p]) == 1), name), []).append(name)
    return {names[0] if len(names) == 1 else f"{prefix}.**": names for prefix, names in groups.items()}


def _prefixes(name: str) -> Iterable[str]:
    return accumulate(name.split("."), lambda prefix, part: f"{prefix}.{part}")


def folded(looks: Mapping[str, Hashable], least: int = 2) -> dict[str, list[str]]:
    """Labels, and the rows that each stands for.

    Rows fold if `least` of them look the same and their names differ only in an index.
    """
    groups = {tuple(name.split(".")): [name] for name in looks}
    for position in reversed(range(max(map(len, groups), default=0))):
        alike: dict[Hashable, list[tuple[str, ...]]] = {}
        for path, names in groups.items():
            is_indexed = position < len(path) and path[position].isdecimal()
            key = (path[:position], path[position + 1 :], looks[names[0]]) if is_indexed else path
            alike.setdefault(key, []).append(path)
        merged = {paths[0]: paths for paths in alike.values() if len(paths) >= least}
        absorbed = {path for paths in merged.values() for path in paths[1:]}
        groups = {
            _label(merged[path], position) if path in merged else path: [
                name for member in merged.get(path, [path]) for name in groups[member]
            ]
            for path in groups
            if path not in absorbed
        }
    return {".".join(path): names for path, names in groups.items()}


def _label(paths: list[tuple[str, ...]], position: int) -> tuple[str, ...]:
    indices = abridged(int(path[position]) for path in paths)
    return (*paths[0][:position], f"{{{indices}}}", *paths[0][position + 1 :])


def abridged(numbers: Iterable[int]) -> str:
    """As `0-3,7` or `0,2,..,26`."""
    ordered = sorted(set(numbers))
    runs = [[number for _, number in run] for _, run in groupby(enumerate(ordered), lambda at: at[1] - at[0])]
    parts = [f"{run[0]}-{run[-1]}" if len(run) > 2 else ",".join(map(str, run)) for run in runs]
    is_even = len({after - before for before, after in pairwise(ordered)}) == 1
    return ",".join([*parts[:2], "..", parts[-1]] if is_even and len(parts) > 4 else parts)
