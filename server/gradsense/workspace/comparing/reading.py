"""Compares the static maps of some files with those at a commit."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gradsense.agent.protocol import is_within
from gradsense.findings import Span
from gradsense.gradient_map.differences import Comparison, Difference, Edition
from gradsense.gradient_map.view import GradientMap
from gradsense.source.discovery import discover
from gradsense.source.files import FileError
from gradsense.source.settings import ConfigError
from gradsense.source.text import Source
from gradsense.workspace.comparing import past
from gradsense.workspace.comparing.git import Commit, RevisionError
from gradsense.workspace.mapping import maps_of
from gradsense.workspace.report import Problem
from gradsense.workspace.workspace import Workspace

Progress = Callable[[int], contextlib.AbstractContextManager[Callable[[int], object]]]


class Compared(NamedTuple):
    """What `--against` has found. Old places have the paths that they had in the work tree."""

    commit: Commit
    differences: Sequence[Difference]
    cells: int
    unknown: int
    notes: Sequence[str] = ()


def edition(maps: Sequence[GradientMap], source_of: Callable[[str], Source]) -> Edition:
    def text_at(span: Span) -> str:
        try:
            return source_of(span.path).text_at(span)
        except (FileError, IndexError):  # a run may name code that is in no file
            return ""

    return Edition(maps, text_at)


def compare_maps(
    revision: str, workspace: Workspace, paths: Sequence[str], present: Sequence[str], progress: Progress
) -> tuple[list[GradientMap], Compared, list[Problem]]:
    """`present` are the files that the paths now stand for. Raises RevisionError."""
    commit = Commit(revision, os.path.abspath(paths[0]))
    origins = {past.earlier_path(commit, path): path for path in map(os.path.abspath, paths)}
    with past.copy_of(commit) as root, _workspace_in(root, commit, workspace) as old_workspace:

        def original(path: str) -> str:
            return _moved(path, root, commit.root)

        def program(whole: GradientMap) -> str:
            old = original(whole.program)
            return next(_moved(old, origin, now) for origin, now in origins.items() if is_within(old, origin))

        try:
            found, _ = discover([_moved(p, commit.root, root) for p in origins], old_workspace.configuration)
        except ConfigError as error:
            raise RevisionError(f"at {commit.revision}, {str(error).replace(root, commit.root)}") from error
        with progress(len(present) + len(found)) as advance:
            maps, problems = maps_of(workspace, present, advance)
            old_maps, unmapped = maps_of(old_workspace, found, advance)
        problems += [Problem(original(path), f"at {revision}, {why}") for path, why in unmapped]
        old_maps = [whole._replace(program=program(whole)) for whole in old_maps]
        # What could not be read in one revision is not thereby absent from it.
        unread = {problem.path for problem in problems}
        comparison = Comparison(
            edition([one for one in old_maps if one.program not in unread], old_workspace.source),
            edition([one for one in maps if one.program not in unread], workspace.source),
        )

    def restored(site: Span) -> Span:
        return site._replace(path=original(site.path))

    differences = [
        found._replace(
            old_site=found.old_site and restored(found.old_site),
            old_stops=tuple(stop._replace(site=restored(stop.site)) for stop in found.old_stops),
        )
        for found in comparison.differences
    ]
    return maps, Compared(commit, differences, comparison.compared, comparison.unknown), problems


def _moved(path: str, source: str, target: str) -> str:
    return target + path[len(source) :] if is_within(path, source) else path


@contextlib.contextmanager
def _workspace_in(root: str, commit: Commit, present: Workspace) -> Iterator[Workspace]:
    options = present.options
    if options.config_file:  # its paths must lead to the old code
        settings = present.configuration.for_folder(commit.root)
        src = tuple(_moved(folder, commit.root, root) for folder in settings.src)
        options = options._replace(overrides={"root": _moved(settings.root, commit.root, root), "src": src})
    workspace = Workspace(options)
    try:
        yield workspace
    finally:
        workspace.shut_down()
