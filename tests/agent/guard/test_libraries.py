"""Libraries that open files from compiled code."""

import subprocess
import sys

import pytest

from probing import both_guards, same_as_plainly, untouched_by


@both_guards
def test_libraries_read_back_what_they_save(root, kernel):
    code = """
        import glob, json, os, numpy, torch, safetensors.torch
        from torch.jit.mobile import _load_for_lite_interpreter
        from torch.utils.tensorboard import SummaryWriter

        value = torch.arange(3.0)
        torch.save(value, "best.pt")
        assert torch.load("best.pt").equal(value) and torch.load("best.pt", mmap=True).equal(value)
        torch.save(value, "modèle.pt")
        torch.jit.save(traced := torch.jit.trace(torch.nn.ReLU(), value), "traced.pt")
        assert torch.jit.load("traced.pt")(value).equal(value)
        traced._save_for_lite_interpreter("old/c")
        assert _load_for_lite_interpreter("old/c")(value).equal(value)
        torch.jit.save_jit_module_to_flatbuffer(traced, "data/a.txt")
        assert torch.jit.jit_module_from_flatbuffer("data/a.txt")(value).equal(value)
        torch.export.save(torch.export.export(torch.nn.ReLU(), (value,)), "data/model.pt2")
        assert torch.export.load("data/model.pt2").module()(value).equal(value)
        with torch.package.PackageExporter("data/deep/b.txt") as package:
            package.save_pickle("a", "b", [1])
        assert torch.package.PackageImporter("data/deep/b.txt").load_pickle("a", "b") == [1]
        with torch.profiler.profile() as profile:
            value.sum()
        profile.export_chrome_trace("trace.json")
        assert json.load(open("trace.json"))["traceEvents"]
        torch.from_file("notes.txt", shared=True, size=4, dtype=torch.uint8).zero_()
        assert open("notes.txt", "rb").read(4) == bytes(4)
        safetensors.torch.save_file({"v": value}, "data/model.safetensors")
        assert safetensors.torch.load_file("data/model.safetensors")["v"].equal(value)
        numpy.save("v.npy", value.numpy())
        numpy.savetxt("v.csv", numpy.load("v.npy", mmap_mode="r+"))
        numpy.loadtxt("v.csv").tofile("v.bin")
        assert numpy.fromfile("v.bin").tolist() == [0, 1, 2]
        with SummaryWriter() as writer:
            writer.add_scalar("loss", 1.0)
        assert glob.glob("runs/*/events.*")
        store, _, _ = next(torch.distributed.rendezvous("file://" + os.path.abspath("meeting"), 0, 2))
        store.set("key", "value")
        assert torch.distributed.FileStore("meeting", 2).get("key") == b"value"
    """
    report, output = untouched_by(root, code, landlock=kernel)
    assert report.ending == "finished", output
    assert {str(root / "best.pt"), str(root / "data/model.safetensors")} <= set(report.redirected)


@pytest.fixture
def databases(root):
    """The row of the second is still in its write-ahead log."""
    code = """if True:
        import os, sqlite3
        rows = "create table t (x); insert into t values (1)"
        sqlite3.connect("plain.db").executescript(rows)
        (logged := sqlite3.connect("logged.db")).executescript("pragma journal_mode = wal; " + rows)
        os._exit(0)
    """
    subprocess.run([sys.executable, "-c", code], cwd=root, check=True)
    assert (root / "logged.db-wal").stat().st_size


@both_guards
def test_sqlite_reaches_no_real_file_by_any_route(root, databases, kernel):
    code = """
        import sqlite3

        def show(connection, table="t"):
            print(connection.execute(f"select * from {table}").fetchall())

        main = sqlite3.Connection("plain.db")
        main.execute("vacuum into 'copy.db'"), main.execute("VACUUM main INTO ?", ["other.db"])
        main.cursor().execute("attach database ? as logged", ["logged.db"])
        main.executescript('''
            -- attach 'nothing' as commented
            insert into t values ('; attach x as y');
            insert into logged.t values (2);
            ATTACH 'co' || 'py.db' AS copy; delete from copy.t; attach ':memory:' as memory; vacuum
        ''')
        show(main), show(main, "logged.t")
        show(sqlite3.connect("copy.db")), show(sqlite3.connect("other.db"))

        class Own(sqlite3.Connection):
            pass

        show(sqlite3.connect("plain.db", factory=Own))
        try:
            sqlite3.connect("missing/new.db")
        except sqlite3.OperationalError as error:
            print(error)
    """
    same_as_plainly(root, code, landlock=kernel)


@both_guards
@pytest.mark.parametrize("name", ["logged.db", "file:logged.db?mode=ro"])
def test_a_write_ahead_log_is_read(root, databases, name, kernel):
    code = f"import sqlite3; print(sqlite3.connect({name!r}, uri=True).execute('select * from t').fetchall())"
    assert untouched_by(root, code, landlock=kernel).output == "[(1,)]\n"


@pytest.mark.parametrize("kind", ["ndbm", "gnu"])
def test_the_databases_behind_shelve_are_redirected(root, kind):
    with pytest.importorskip(f"dbm.{kind}").open(str(root / "scores"), "c") as scores:
        scores["old"] = "1"
    code = f"""
        from dbm.{kind} import open
        with open("scores", "w") as scores:
            scores["new"] = "2"
        print(sorted(open("scores").keys()))
    """
    assert untouched_by(root, code, landlock=False).output == "[b'new', b'old']\n"
