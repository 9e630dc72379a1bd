"""Folds the rows of repeated blocks into one, as `blocks.{0-31}.attention`."""

from collections.abc import Hashable, Mapping
from itertools import groupby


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
    indices = sorted(int(path[position]) for path in paths)
    runs = [[index for _, index in run] for _, run in groupby(enumerate(indices), lambda at: at[1] - at[0])]
    parts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    step = indices[1] - indices[0]
    if len(parts) > 4 and indices == list(range(indices[0], indices[-1] + 1, step)):
        parts = [*parts[:2], "..", parts[-1]]
    return (*paths[0][:position], "{" + ",".join(parts) + "}", *paths[0][position + 1 :])
