"""Turns TOML into Settings, or says exactly what is wrong with it."""

import os
import tomllib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gradsense.source.settings import (
    FAIL_LEVELS,
    SEVERITIES,
    ConfigError,
    ProbeSettings,
    ProbeTarget,
    Settings,
    as_pattern,
    unknown,
)

Reader = Callable[[Any], Any]


class _Invalid(Exception):
    def __init__(self, message: str, *keys: str) -> None:
        self.message = message
        self.keys = keys


def settings_from(data: bytes, path: str, rule_names: Callable[[], Sequence[str]]) -> Settings | None:
    """None for a pyproject.toml that has no table of ours."""
    try:
        table = tomllib.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid TOML in UTF-8: {error}") from error
    tools = table.get("tool")
    if isinstance(tools, dict) and "gradsense" in tools:
        table = tools["gradsense"]
    elif os.path.basename(path) == "pyproject.toml":
        return None
    try:
        return _Schema(os.path.dirname(path), rule_names).settings(table)
    except _Invalid as error:
        where = f"in `{'.'.join(error.keys)}`: " if error.keys else ""
        raise ConfigError(f"{path}: {where}{error.message}") from None


class _Schema:
    def __init__(self, root: str, rule_names: Callable[[], Sequence[str]]) -> None:
        self._root = root
        self._rule_names = rule_names

    def settings(self, table: Any) -> Settings:
        rules = _list_of(self._rule)
        fields = _fields(
            table,
            select=rules,
            extend_select=rules,
            ignore=rules,
            preview=_flag,
            severity=_table_of(self._rule, _one_of(SEVERITIES)),
            per_file_ignores=_table_of(_pattern, rules),
            exclude=_list_of(_pattern),
            extend_exclude=_list_of(_pattern),
            respect_gitignore=_flag,
            fail_on=_one_of(FAIL_LEVELS),
            baseline=self._path,
            src=_list_of(self._path),
            probe=self._probe,
        )
        for name in ("select", "exclude"):
            fields[name] = fields.get(name, getattr(Settings(), name)) + fields.pop(f"extend_{name}", ())
        return Settings(self._root, **fields)

    def _probe(self, table: Any) -> ProbeSettings:
        def target(entry: Any) -> ProbeTarget:
            return ProbeTarget(**_fields(entry, args=_list_of(_text), init=_text, input=_text))

        fields = _fields(
            table,
            python=self._path,
            steps=_positive(int, "whole number"),
            timeout=_positive(int | float, "number of seconds"),
            device=_one_of(("auto", "cpu", "cuda")),
            writable=_list_of(self._path),
            allow_subprocesses=_flag,
            allow_network=_flag,
            targets=_table_of(self._path, target),
        )
        return ProbeSettings(**fields)

    def _path(self, value: Any) -> str:
        return os.path.normpath(os.path.join(self._root, os.path.expanduser(_text(value))))

    def _rule(self, value: Any) -> str:
        if _text(value) not in self._rule_names():
            raise _Invalid(unknown("rule or family", value, self._rule_names()))
        return str(value)


def _fields(table: Any, /, **readers: Reader) -> dict[str, Any]:
    by_key = {name.replace("_", "-"): reader for name, reader in readers.items()}
    fields = {}
    for key, value in _table(table).items():
        if key not in by_key:
            message = unknown("key", key, list(by_key))
            raise _Invalid(
                message if message.endswith("?") else f"{message}; the keys are {', '.join(by_key)}"
            )
        fields[key.replace("-", "_")] = _under(key, by_key[key], value)
    return fields


def _under(key: str, reader: Reader, value: Any) -> Any:
    try:
        return reader(value)
    except _Invalid as error:
        raise _Invalid(error.message, key, *error.keys) from None


def _expect(holds: bool, what: str, value: Any) -> Any:
    if not holds:
        raise _Invalid(f"expected {what}, found {value!r}")
    return value


def _table(value: Any) -> Mapping[str, Any]:
    return dict(_expect(isinstance(value, dict), "a table", value))


def _text(value: Any) -> str:
    return str(_expect(isinstance(value, str) and "\0" not in value, "a string", value))


def _flag(value: Any) -> bool:
    return bool(_expect(isinstance(value, bool), "true or false", value))


def _pattern(value: Any) -> str:
    try:
        return as_pattern(_text(value))
    except ValueError:
        raise _Invalid(f"{value!r} is not a valid pattern") from None


def _positive(kind: Any, what: str) -> Reader:
    return lambda value: _expect(
        isinstance(value, kind) and not isinstance(value, bool) and value > 0, f"a positive {what}", value
    )


def _one_of(choices: Sequence[str]) -> Reader:
    return lambda value: _expect(value in choices, "one of " + ", ".join(map(repr, choices)), value)


def _list_of(item: Reader) -> Reader:
    return lambda value: tuple(map(item, _expect(isinstance(value, list), "a list", value)))


def _table_of(key: Reader, item: Reader) -> Reader:
    return lambda table: {key(name): _under(name, item, value) for name, value in _table(table).items()}
