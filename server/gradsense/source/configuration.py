"""Finds the configuration that is nearest to a file, for the command line and the server alike."""

import os
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from gradsense.source.files import stamp
from gradsense.source.settings import ConfigError, Settings

CONFIG_NAMES = (".gradsense.toml", "gradsense.toml", "pyproject.toml")


class Configuration:
    def __init__(
        self,
        rule_names: Callable[[], Sequence[str]],
        file: str | None = None,
        overrides: Mapping[str, Any] = MappingProxyType({}),
    ) -> None:
        """`file` is used in place of the nearest one, and `overrides` replace fields of every Settings."""
        self._rule_names = rule_names
        self._file = file
        self._overrides = overrides
        self._by_folder: dict[str, Settings] = {}
        self._by_file: dict[str, tuple[object, Settings | None]] = {}

    def refresh(self) -> None:
        """Makes the next look-ups see what has changed on disk."""
        self._by_folder.clear()

    def for_folder(self, folder: str) -> Settings:
        """Raises ConfigError."""
        settings = self._by_folder.get(folder)  # read once, since another thread may refresh
        if settings is None:
            settings = self._by_folder[folder] = self._nearest(folder)
        return settings

    def _nearest(self, folder: str) -> Settings:
        if self._file:
            if settings := self._load(self._file):
                return settings
            raise ConfigError(f"{self._file}: no such file, or it has no [tool.gradsense] table")
        if os.path.isabs(folder):
            for name in CONFIG_NAMES:
                if settings := self._load(os.path.join(folder, name)):
                    return settings
            if (parent := os.path.dirname(folder)) != folder:
                return self.for_folder(parent)
        return self._overridden(Settings())

    def _load(self, path: str) -> Settings | None:
        current = stamp(path)
        if current is None:
            return None
        if path not in self._by_file or self._by_file[path][0] != current:
            settings = self._read(path)
            self._by_file[path] = current, settings and self._overridden(settings)
        return self._by_file[path][1]

    def _read(self, path: str) -> Settings | None:
        try:
            with open(path, "rb") as file:
                data = file.read()
        except OSError as error:
            raise ConfigError(f"{path}: cannot be read: {error.strerror}") from error
        if os.path.basename(path) == "pyproject.toml" and b"gradsense" not in data:
            return None
        from gradsense.source.schema import settings_from

        return settings_from(data, path, self._rule_names)

    def _overridden(self, settings: Settings) -> Settings:
        """As in ruff, `select` on the command line starts afresh, and `ignore` adds to the file's."""
        changes = dict(self._overrides)
        kept = () if "select" in changes else settings.ignore
        changes["ignore"] = (*kept, *changes.get("ignore", ()))
        return settings._replace(**changes)
