"""The guard's handling of Windows paths, with Windows's path functions on any system."""

import ntpath
import sys
from types import SimpleNamespace

import pytest

from gradsense.agent import hooks, protocol
from gradsense.agent.guard import disk, windows
from gradsense.probe import interpreter

MIRROR = r"C:\Temp\gradsense\files"


@pytest.fixture(autouse=True)
def windows_paths(monkeypatch):
    for module in (protocol, windows):
        monkeypatch.setattr(module, "os", SimpleNamespace(**{**vars(module.os), "sep": "\\", "path": ntpath}))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r"runs\..\best.pt", r"D:\project\best.pt"),
        ("/tmp/x", r"D:\tmp\x"),
        ("D:best.pt", r"D:\project\best.pt"),
        (r"\\server\share\x", r"\\server\share\x"),
        (r"\\?\C:\long\x", r"C:\long\x"),
        (r"\\.\C:\x", r"C:\x"),
        ("//?/C:/x", r"C:\x"),
        (r"\\?\UNC\server\share\x", r"\\server\share\x"),
    ],
)
def test_a_path_comes_back_from_the_mirror(written, meant):
    place = protocol.mirrored(MIRROR, windows.absolute(written, lambda: r"D:\project"))
    assert protocol.is_within(place, MIRROR.upper()) and ":" not in place[2:] and "?" not in place
    assert protocol.unmirrored(MIRROR, place) == meant


def test_a_disk_is_no_stream():
    devices = ["NUL", r"pipe\worker", "C:", "PhysicalDrive0", r"Volume{1}\best.pt"]
    assert [name for name in devices if disk.is_stream(rf"\\.\{name}")] == devices[:2]


def test_calls_that_would_pass_the_overlay_by_are_replaced(monkeypatch):
    system = SimpleNamespace(CopyFile2=print)
    paths = SimpleNamespace(abspath=ntpath.normpath, realpath=lambda path: f"the real {path}")
    monkeypatch.setitem(sys.modules, "_winapi", system)
    monkeypatch.setattr(hooks, "when_imported", lambda name, callback: callback(paths))
    windows.os.getcwd = lambda: r"D:\project\new"
    windows.install(resolve=paths.abspath, is_real=lambda path: "new" not in path)
    assert not hasattr(system, "CopyFile2")
    assert paths.abspath("x") == r"D:\project\new\x"
    assert paths.realpath(r"D:\new\x") == r"the real D:\new\x"
    with pytest.raises(FileNotFoundError):
        paths.realpath(r"D:\missing", strict=True)


def test_no_environment_is_taken_from_a_strangers_folder_or_from_linux(tmp_path, monkeypatch):
    for name in (".venv/Scripts/python.exe", "project/.venv/bin/python"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(interpreter, "sys", SimpleNamespace(platform="win32", executable="ours"))
    monkeypatch.setattr(interpreter.Path, "home", lambda: tmp_path / "home")
    assert interpreter.find(None, str(tmp_path / "project")) == "ours"
    monkeypatch.setattr(interpreter.Path, "home", lambda: tmp_path)
    assert interpreter.find(None, str(tmp_path / "project")) == str(tmp_path / ".venv/Scripts/python.exe")
