"""Points SQLite, ndbm and LMDB at the overlay. Each opens several files, some of them named inside SQL."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from ..hooks import intercept, when_imported
from .overlay import Overlay

_LOGS = ("-wal", "-journal")  # they hold what the database itself does not have yet
_FORMAT, _WITH_LOG = slice(18, 19), b"\2"  # in a database's header
_LOCATE = "gradsense_path"
_QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/"""
_NAMING = re.compile(
    rf"""{_QUOTED}
    | (?P<verb> \b(?P<attach> attach (\s+database\b)? ) \b | \b vacuum \s+ (\S+\s+)? into \b )
      (?P<file> (?:{_QUOTED} | [^;'"])+? ) (?= (?(attach) \b as \b | \s* (;|\Z) ) )""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_MAY_NAME = re.compile(r"(\A|;|\n|\*/)\s*(attach|vacuum)\b", re.IGNORECASE)


def install(overlay: Overlay) -> None:
    when_imported("_sqlite3", lambda module: _redirect_sqlite(overlay, vars(module)))
    intercept("dbm.ndbm", "open", functools.partial(_open_ndbm, overlay))  # which `shelve` uses on macOS
    intercept("lmdb", "open", functools.partial(_open_lmdb, overlay))


def _redirect_sqlite(overlay: Overlay, module: dict[str, Any]) -> None:
    class Statements:
        def execute(self, sql: Any, /, *args: Any) -> Any:
            return super().execute(_with_files_located(sql), *args)  # type: ignore[misc]

        def executescript(self, sql: Any, /) -> Any:
            return super().executescript(_with_files_located(sql))  # type: ignore[misc]

    class Cursor(Statements, module["Cursor"]):  # type: ignore[misc, valid-type]
        __module__, __qualname__ = "sqlite3", "Cursor"

    class Connection(Statements, module["Connection"]):  # type: ignore[misc, valid-type]
        __module__, __qualname__ = "sqlite3", "Connection"

        def __init__(self, database: Any, *args: Any, **kwargs: Any) -> None:
            super().__init__(_locate(overlay, database), *args, **kwargs)
            self.create_function(_LOCATE, 1, lambda name: _locate(overlay, name))

        def cursor(self, factory: Any = Cursor) -> Any:
            return super().cursor(factory)

    def connect(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return original(*args, **(kwargs if len(args) > 5 else {"factory": Connection, **kwargs}))

    intercept("_sqlite3", "connect", connect)
    for loaded in filter(None, map(sys.modules.get, ("_sqlite3", "sqlite3.dbapi2", "sqlite3"))):
        vars(loaded).update(Connection=Connection, Cursor=Cursor, connect=module["connect"])


def _with_files_located(sql: Any) -> Any:
    """The file of an ATTACH or a VACUUM INTO can be any expression, so SQLite has to compute it."""
    if not isinstance(sql, str) or _LOCATE in sql or not _MAY_NAME.search(sql):
        return sql
    return _NAMING.sub(lambda m: f"{m['verb']} {_LOCATE}({m['file']}\n) " if m["verb"] else m[0], sql)


def _locate(overlay: Overlay, database: Any) -> Any:
    if not isinstance(database, (str, bytes, os.PathLike)):
        return database
    name = os.fsdecode(database)
    if not name.startswith("file:"):
        return _locate_file(overlay, name, is_read_only=False)
    parts = urlsplit(name)
    if "mode=memory" in parts.query:
        return name
    path = re.sub(r"^/(?=[A-Za-z]:)", "", unquote(parts.path))  # as in file:///C:/runs.db
    place = _locate_file(overlay, path, "mode=ro" in parts.query or "immutable=1" in parts.query)
    return f"file:{quote(place, safe=':/')}?{parts.query}"


def _locate_file(overlay: Overlay, name: str, is_read_only: bool) -> str:
    if name in ("", ":memory:"):
        return name
    path = overlay.resolve(name, to_change=True)
    if overlay.is_writable(path) or overlay.shadow_of(path):
        return overlay.for_reading(path)
    if is_read_only and not _has_write_ahead_log(path):  # with one, even a reader makes files beside it
        return overlay.for_reading(path)
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # SQLite has its own error for these
        for log in filter(os.path.exists, (path + suffix for suffix in _LOGS)):
            overlay.for_writing(log)
        return overlay.for_opening(path, keep_content=True)
    return overlay.for_reading(path)


def _has_write_ahead_log(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(_FORMAT.stop)[_FORMAT] == _WITH_LOG
    return False


def _open_ndbm(overlay: Overlay, original: Callable[..., Any], name: Any, *args: Any) -> Any:
    path = overlay.resolve(os.fsdecode(name), to_change=True)
    for suffix in (".db", ".dir", ".pag"):
        overlay.for_writing(path + suffix)
    return original(overlay.for_later(path), *args)


def _open_lmdb(overlay: Overlay, original: Callable[..., Any], path: Any, *args: Any, **options: Any) -> Any:
    seen = overlay.resolve(os.fsdecode(path), to_change=True)
    data = os.path.join(seen, "data.mdb") if options.get("subdir", True) else seen
    if options.get("readonly") and not overlay.is_writable(seen):
        place, options["lock"] = overlay.for_reading(data), False  # a reader would write to the lock file
    else:
        if data != seen and options.get("create", True):
            os.makedirs(seen, exist_ok=True)
        place = overlay.for_writing(data)
    return original(place if data == seen else os.path.dirname(place), *args, **options)
