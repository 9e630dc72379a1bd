"""Compares the static maps of some files with those at a commit."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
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
from gradsense.workspace.comparing.past import moved
from gradsense.workspace.inspection import syntax_errors
from gradsense.workspace.mapping import Mapper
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


def edition(
    maps: Sequence[GradientMap], source_of: Callable[[str], Source], results: Sequence[GradientMap] = ()
) -> Edition:
    @cache
    def source_or_blank(path: str) -> Source:
        try:
            return source_of(path)
        except FileError:  # a run may name code that is in no file
            return Source(path, "")

    return Edition(maps, source_or_blank, results)


def compare_maps(
    revision: str, workspace: Workspace, paths: Sequence[str], present: Sequence[str], progress: Progress
) -> tuple[list[GradientMap], Compared, list[Problem]]:
    """`present` are the files that the paths now stand for. Raises RevisionError."""
    commit = Commit(revision, os.path.abspath(paths[0]))
    origins = {past.earlier_path(commit, path): path for path in map(os.path.abspath, paths)}
    with past.copy_of(commit, origins) as root, _workspace_in(root, commit, workspace) as old_workspace:

        def original(path: str) -> str:
            return moved(path, root, commit.root)

        def present_path(path: str) -> str:
            old = original(path)
            return next(moved(old, origin, now) for origin, now in origins.items() if is_within(old, origin))

        try:
            found, _ = discover([moved(p, commit.root, root) for p in origins], old_workspace.configuration)
        except ConfigError as error:
            raise RevisionError(f"at {commit.revision}, {str(error).replace(root, commit.root)}") from error
        # A file that is still there, but is now ignored or excluded, has not lost its terms.
        taken = set(map(os.path.realpath, present))
        found = [
            path
            for path in found
            if not os.path.exists(now := present_path(path)) or os.path.realpath(now) in taken
        ]
        with progress(len(present) + len(found)) as advance:
            new, old = Mapper(workspace, advance), Mapper(old_workspace, advance)
            maps, old_maps = new.maps(present), old.maps(found)
        changed = {
            path: now
            for path in found
            if workspace.store.digest(now := present_path(path))
            not in (b"", old_workspace.store.digest(path))
        }
        for mapper, side, own in ((new, workspace, changed.values()), (old, old_workspace, changed)):
            mapper.problems += _broken(side, own)
        results, old_results = new.results(list(changed.values())), old.results(list(changed))
        problems = [
            *new.problems,
            *(Problem(original(p), f"at {revision}, {why}") for p, why in old.problems),
        ]
        # What could not be read in one revision is not thereby absent from it.
        unread = {problem.path for problem in problems}

        def named(wholes: Sequence[GradientMap]) -> list[GradientMap]:
            renamed = (whole._replace(program=present_path(whole.program)) for whole in wholes)
            return [whole for whole in renamed if whole.program not in unread]

        comparison = Comparison(
            edition(named(old_maps), old_workspace.source, named(old_results)),
            edition([whole for whole in maps if whole.program not in unread], workspace.source, results),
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
    return (
        maps,
        Compared(commit, differences, comparison.compared, comparison.unknown),
        list(dict.fromkeys(problems)),
    )


def _broken(workspace: Workspace, paths: Iterable[str]) -> Iterator[Problem]:
    """A statement that does not parse is skipped, which would look like a change."""
    for path in filter(workspace.store.digest, paths):
        for error in syntax_errors(workspace.source(path))[:1]:
            yield Problem(path, f"not compared: line {error.span.line} has a syntax error")


@contextlib.contextmanager
def _workspace_in(root: str, commit: Commit, present: Workspace) -> Iterator[Workspace]:
    options = present.options
    if options.config_file:  # its paths must lead to the old code
        settings = present.configuration.for_folder(commit.root)
        src = tuple(moved(folder, commit.root, root) for folder in settings.src)
        options = options._replace(overrides={"root": moved(settings.root, commit.root, root), "src": src})
    workspace = Workspace(options)
    try:
        yield workspace
    finally:
        workspace.shut_down()
