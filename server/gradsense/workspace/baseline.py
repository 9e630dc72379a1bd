"""Findings that a project has accepted for now, known by their line's text and not by its number."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from gradsense.findings import Finding
from gradsense.source import files
from gradsense.source.settings import ConfigError, Settings
from gradsense.source.text import Source
from gradsense.workspace.policy import is_off

_Key = tuple[str, str, str]  # path, rule, code


class Baseline:
    def __init__(self, path: str, source_of: Callable[[str], Source]) -> None:
        self.path = path
        self._source_of = source_of
        self._accepted: Counter[_Key] = Counter()

    def load(self) -> "Baseline":
        """Raises ConfigError."""
        try:
            with open(self.path, "rb") as file:
                entries = json.load(file)["findings"]
            self._accepted = Counter((entry["path"], entry["rule"], entry["code"]) for entry in entries)
        except OSError as error:
            remedy = "`gradsense check --write-baseline` makes one"
            raise ConfigError(f"{self.path}: cannot read the baseline: {error.strerror}; {remedy}") from error
        except (ValueError, LookupError, TypeError) as error:
            raise ConfigError(f"{self.path}: not a gradsense baseline: {error!r}") from error
        return self

    def new_among(self, findings: Iterable[Finding]) -> list[Finding]:
        """An entry accepts one finding, so a copy of an old line is new."""
        used: Counter[_Key] = Counter()
        new = []
        for finding in findings:
            key = self._key(finding)
            used[key] += 1
            if used[key] > self._accepted[key]:
                new.append(finding)
        return new

    def save(self, findings: Iterable[Finding], checked: Mapping[str, Settings]) -> None:
        """Replaces the entries that the check of these files could have found, and keeps the others.

        Those of a file that no longer exists are dropped.
        """
        paths = {self._relative(path): path for path in checked}

        def is_kept(name: str, rule: str) -> bool:
            if name in paths:
                return is_off(rule, paths[name], checked[paths[name]])
            return os.path.exists(os.path.join(os.path.dirname(self.path), name))

        kept = [key for key in self._accepted.elements() if is_kept(*key[:2])]
        rows = ",\n".join(
            "  " + json.dumps({"path": path, "rule": rule, "code": code})
            for path, rule, code in sorted([*kept, *map(self._key, findings)])
        )
        files.replace(self.path, f'{{"findings": [\n{rows}\n]}}\n'.encode())

    def _key(self, finding: Finding) -> _Key:
        span = finding.span
        line = "".join(self._source_of(span.path).lines[span.line - 1 : span.line])
        return self._relative(span.path), finding.rule, " ".join(line.split())

    def _relative(self, path: str) -> str:
        return files.relative(path, os.path.dirname(self.path)).replace(os.sep, "/")
