"""A probed program sees its own writes, and the user's files stay as they were."""

import os
import sys

import pytest

from command import Project
from gradsense.probe.launcher import Launcher
from gradsense.workspace.probing import wording
from probing import both_guards, command, launch, needs_landlock, probe, same_as_plainly, untouched_by

EVERYDAY = """
import glob, gzip, logging, os, pathlib, pickle, shutil, sqlite3, subprocess, sys, tarfile, tempfile, zipfile

def show(*values):
    print(*[str(value).replace(ROOT, "") for value in values])

ROOT = os.getcwd()
with open("notes.txt", "a") as file:
    file.write(" more")
    show(file.name)
show(open("notes.txt").read(), open(b"notes.txt").read(), os.path.getsize("notes.txt"))
pathlib.Path("runs/a/b").mkdir(parents=True)
pathlib.Path("runs/a/b/log").write_text("one")
pathlib.Path("data/a.txt").touch()
pathlib.Path("data/a.txt").chmod(0o600)
shutil.copytree("data", "copy")
shutil.copy2("notes.txt", "data/new.txt")
shutil.move("data", "runs/moved")
shutil.rmtree("old")
os.mkdir("old")
show(os.listdir("old"), os.path.exists("data"), os.path.exists(""))
show(sorted(glob.glob("**/*.txt", recursive=True)))
show(sorted(pathlib.Path("runs").rglob("*")))
show(sorted((top, sorted(names)) for top, _, names in os.walk("copy")))
if os.name != "nt":
    os.symlink(os.path.abspath("best.pt"), "latest.pt")
open("latest.pt", "w").write("through a link")
show(open("best.pt").read(), os.path.realpath("latest.pt"))
with tempfile.NamedTemporaryFile("w", delete=False) as file:
    file.write("atomic")
shutil.move(file.name, "best.pt")
with tempfile.TemporaryDirectory(dir=".") as folder, tempfile.NamedTemporaryFile(dir="."):
    open(os.path.join(folder, "x"), "w").close()
logging.basicConfig(filename="runs/train.log")
logging.warning("logged")
with gzip.open("runs/z.gz", "wb") as file:
    pickle.dump([1], file)
with tarfile.open("runs/t.tar", "w") as archive:
    archive.add("copy")
with tarfile.open("runs/t.tar") as archive:
    archive.extractall("untarred", filter="data")
shutil.make_archive("runs/zipped", "zip", "copy")
with sqlite3.connect("runs/study.db") as database:
    database.execute("create table trials (x)")
for name in ("file:by%20uri.db?mode=rwc", b"by bytes.db", "file::memory:?cache=shared", "file:m?mode=memory"):
    sqlite3.connect(name, uri=True).execute("create table trials (x)")
show(sqlite3.connect("file:runs/study.db?mode=ro", uri=True).execute("select * from trials").fetchall())
subprocess.run([sys.executable, "-c", "open('notes.txt', 'a').write(' child')"], check=True)
os.chdir("runs/a")
open("here", "w").write("relative")
show(os.getcwd(), open("../../notes.txt").read(), open("../train.log").read(), sorted(os.listdir()))
show([entry.path for entry in os.scandir("../../copy/deep")], pickle.load(gzip.open("../z.gz")))
os.chdir(ROOT)
for attempt in (lambda: open("missing/x", "w"), lambda: open("best.pt", "x"), lambda: os.rmdir("copy"),
                lambda: open("data/a.txt"), lambda: os.mkdir("copy"), lambda: open("copy", "w")):
    try:
        attempt()
    except OSError as error:
        show(repr(error) if os.name != "nt" else error.errno, error.filename)
show(sorted(os.listdir(".")), open("best.pt").read(), sorted(os.listdir("untarred/copy")))
"""

AT_RANDOM = """
import os, random, shutil

chance = random.Random(1)
names = ["data", "old", "notes.txt", "best.pt", "new", "data/a.txt", "data/deep", "data/deep/b.txt"]
names += ["new/x", "old/c"]
operations = [
    lambda a, b: open(a, "w").write(b),
    lambda a, b: open(a, "a").write(b),
    lambda a, b: open(a, "x").write(b),
    lambda a, b: open(a).read(),
    lambda a, b: os.mkdir(a),
    lambda a, b: os.makedirs(a, exist_ok=True),
    lambda a, b: os.remove(a),
    lambda a, b: os.rmdir(a),
    lambda a, b: os.replace(a, b),
    lambda a, b: os.truncate(a, 2),
    lambda a, b: shutil.rmtree(a),
    lambda a, b: shutil.copyfile(a, b),
    lambda a, b: sorted(os.listdir(a)),
    lambda a, b: (os.path.isdir(a), os.path.isfile(a)),
]
for _ in range(3000):
    index, a, b = chance.randrange(len(operations)), chance.choice(names), chance.choice(names)
    try:
        print(index, a, b, operations[index](a, b))
    except OSError:
        print(index, a, b, "fails")
"""


@both_guards
@pytest.mark.parametrize("code", [EVERYDAY, AT_RANDOM], ids=["everyday", "at random"])
def test_a_program_cannot_tell_that_its_writes_are_redirected(root, code, kernel):
    report = same_as_plainly(root, code, landlock=kernel)
    assert str(root / "old/c") in report.redirected


@both_guards
def test_modes_and_times_that_are_set_through_descriptors_stay_in_the_overlay(root, kernel):
    code = """
        import os, tempfile
        file, folder = os.open("best.pt", os.O_RDONLY), os.open("data", os.O_RDONLY)
        os.fchmod(file, 0o600), os.utime(file, (5, 5))
        os.chmod(os.dup(file), 0o640), os.fchmod(folder, 0o700)
        print(os.stat("best.pt").st_mode, os.stat("best.pt").st_mtime)
        new, name = tempfile.mkstemp(dir=".")
        os.replace(name, "notes.txt"), os.fchmod(new, 0o604)
        os.unlink("a.txt", dir_fd=folder)
        for _, _, names, inside in os.fwalk("data"):
            print([os.unlink(name, dir_fd=inside) for name in names])
        print(os.stat("notes.txt").st_mode, os.listdir(folder))
    """
    same_as_plainly(root, code, landlock=kernel)


@both_guards
def test_a_program_imports_what_it_has_written(root, kernel):
    code = """
        import importlib, inspect, os, pathlib, runpy, sys, zipfile
        os.makedirs("runs/package")
        pathlib.Path("runs/package/__init__.py").write_text("from .part import VALUE")
        pathlib.Path("runs/package/part.py").write_text("VALUE = 1")
        sys.path.insert(0, "runs")
        import package
        print(package.VALUE, os.path.relpath(package.__file__), inspect.getsource(package.part))
        pathlib.Path("runs/package/part.py").write_text("VALUE = 22")
        print(importlib.reload(package.part).VALUE, runpy.run_path("runs/package/part.py")["VALUE"])
        pathlib.Path("settings.py").write_text("VALUE = 3")
        with zipfile.ZipFile("code.zip", "w") as archive:
            archive.writestr("zipped.py", "VALUE = 4")
        sys.path.append("code.zip")
        importlib.invalidate_caches()
        import settings, zipped
        print(settings.VALUE, zipped.VALUE)
    """
    same_as_plainly(root, code, landlock=kernel)


@both_guards
def test_replaced_functions_reach_a_spawned_worker_and_still_are_guarded(root, kernel):
    code = """
        import io, multiprocessing, os, sqlite3

        class Holder:
            connect = sqlite3.connect

        def work(opener, remove, raw, connect):
            opener("best.pt", "w").write("new"), remove("old/c"), raw("notes.txt", "w"), connect("a.db")

        if __name__ == "__main__":
            functions = (open, os.remove, io.FileIO, Holder().connect)
            worker = multiprocessing.get_context("spawn").Process(target=work, args=functions)
            worker.start(), worker.join()
            print(worker.exitcode, open("best.pt").read(), isinstance(open("best.pt", "rb", 0), io.FileIO))
    """
    same_as_plainly(root, code, landlock=kernel)


@needs_landlock
def test_files_change_folders_under_the_first_version_of_landlock(root):
    code = """
        import ctypes, errno, os, struct, sys, tempfile
        # Like that version, a rule set that does not know the right to change folders refuses every change.
        landlock = sys.modules["gradsense_agent.guard.landlock"]
        landlock._call(landlock._RESTRICT_SELF, landlock._call(444, struct.pack("=Q", 1 << 11), 8, 0), 0)
        assert ctypes.CDLL(None, use_errno=True).rename(b"data/a.txt", b"data/deep/a.txt") == -1
        assert ctypes.get_errno() == errno.EXDEV
        for top in ("data", "cache", tempfile.mkdtemp()):
            os.makedirs(f"{top}/partial/inner")
            for name in ("kernel", "inner/x"):
                open(f"{top}/partial/{name}", "w").write(name)
            os.replace(f"{top}/partial/kernel", f"{top}/kernel")
            os.replace(f"{top}/partial/inner", f"{top}/inner")
            os.link(f"{top}/inner/x", f"{top}/x")
            print(open(f"{top}/kernel").read(), open(f"{top}/x").read(), os.listdir(f"{top}/partial"))
    """
    assert launch(root, code, writable=["data"]).output == "kernel inner/x []\n" * 3


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the variable is set for everyone")
def test_data_that_was_staged_in_the_users_temporary_folder_is_found(root, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(root / "data"))
    code = """
        import os, shutil
        staged = os.path.join(os.environ["TMPDIR"], "deep")
        print(open(staged + "/b.txt").read())
        shutil.rmtree(staged)
        print(os.path.exists(staged))
    """
    assert untouched_by(root, code).output == "data/deep/b.txt\nFalse\n"


@needs_landlock
def test_the_kernel_stops_native_code_and_other_programs(root):
    code = """
        import ctypes, subprocess
        assert ctypes.CDLL(None).truncate(b"best.pt", 0) == ctypes.CDLL(None).unlink(b"best.pt") == -1
        subprocess.run(["dd", "if=notes.txt", "of=best.pt"], env={"LC_ALL": "C"})
    """
    report, output = untouched_by(root, code)
    assert report.ending == "finished", output
    assert any("best.pt" in note and "`writable`" in note for note in report.notes)


def test_the_report_says_in_one_line_that_there_was_no_kernel_guard(root):
    report, _ = launch(root, "", landlock=False)
    assert ["no kernel guard" in note for note in wording.notes(report, (), lambda path, line: path)] == [
        True
    ]


@needs_landlock
def test_the_command_lists_what_was_really_written_and_deleted(root):
    project = Project(root).write(
        {"train.py": "open('data/new', 'w'); import os; os.system(os.environ['SH'])"}
    )
    run = probe(project, "train.py", "--writable", "data", env={"SH": "rm -r data/deep; echo > best.pt"}).run
    assert [run[key] for key in ("written", "deleted", "redirected", "kernel_guard")] == [
        ["data/new"],
        ["data/deep/b.txt"],
        ["best.pt"],
        True,
    ]
    text = command(project, "train.py", "--writable", "data", env={"SH": "rm data/a.txt"}).stdout
    assert "Really written, in the writable folders: data/new.\n" in text
    assert "Really deleted, in the writable folders: data/a.txt.\n" in text
    assert "kernel guard" not in text


@both_guards
def test_a_write_that_cannot_be_redirected_is_blocked_and_named(root, kernel):
    report, _ = untouched_by(root, "import _io; _io.FileIO('best.pt', 'w')", landlock=kernel)
    assert any("best.pt" in note and "`writable`" in note for note in report.notes)


@both_guards
def test_only_a_writable_folder_is_really_written(root, kernel):
    code = "import os; open('out/log', 'w').write('new'); open('best.pt', 'w'); os.remove('old/c')"
    report, _ = launch(root, code, writable=["out", "old", "data"], landlock=kernel)
    assert [(root / name).read_text() for name in ("out/log", "best.pt")] == ["new", "best.pt"]
    assert (report.written, report.deleted, report.redirected) == tuple(
        (str(root / name),) for name in ("out/log", "old/c", "best.pt")
    )


def test_a_run_that_verifies_a_fix_still_lists_what_the_first_run_deleted(root):
    code = "import shutil; shutil.rmtree('data/deep', ignore_errors=True)"
    launcher = Launcher(os.environ["GRADSENSE_CACHE_DIR"])
    deleted = [launch(root, code, launcher=launcher, writable=["data"]).report.deleted for _ in range(2)]
    assert deleted == [(str(root / "data/deep/b.txt"),)] * 2


@both_guards
def test_deleting_inside_the_scratch_folder_never_reaches_a_real_file(root, kernel):
    code = """
        import os, shutil
        open("data/new.txt", "w").close()
        mirror = os.path.join(os.environ["GRADSENSE_SCRATCH"], "files") + os.getcwd()
        assert os.listdir(mirror) == ["data"]
        os.chdir(mirror)
        shutil.rmtree("old", ignore_errors=True)
        shutil.rmtree(mirror)
    """
    report, output = untouched_by(root, code, writable=[str(root / "old")], landlock=kernel)
    assert report.ending == "finished", output


def test_moving_a_file_out_of_a_writable_folder_does_not_lose_it(root):
    code = "import os; os.rename('data', 'moved'); print(open('moved/deep/b.txt').read())"
    assert untouched_by(root, code, writable=[str(root / "data/deep")]).output == "data/deep/b.txt\n"


@both_guards
@pytest.mark.parametrize("backup", ["'backup'", "tempfile.mkdtemp() + '/backup'"])
def test_a_file_that_was_moved_out_of_a_writable_folder_survives_its_successor(root, backup, kernel):
    code = f"""
        import os, tempfile
        os.rename("data/a.txt", backup := {backup})
        assert os.listdir("data") == ["deep"]
        open("data/a.txt", "w").write("new")
        print(open(backup).read(), open("data/a.txt").read())
    """
    ran = untouched_by(root, code, writable=[str(root / "data")], landlock=kernel)
    assert ran.output == "data/a.txt new\n"


def test_a_move_across_file_systems_replaces_a_link_and_not_what_it_names(root):
    (root / "data/latest").symlink_to("a.txt")
    code = """
        import errno, os, sys
        disk = sys.modules["gradsense_agent.guard.disk"]
        def replace(source, target, real=disk.replace):
            if os.path.dirname(source) != os.path.dirname(target):
                raise OSError(errno.EXDEV, "another file system")
            real(source, target)
        disk.replace = replace
        os.replace("best.pt", "data/latest")
    """
    launch(root, code, writable=[str(root / "data")])
    assert [(root / "data" / name).read_text() for name in ("a.txt", "latest")] == ["data/a.txt", "best.pt"]


def test_a_link_that_another_process_made_does_not_lead_to_real_files(root):
    code = """
        import os, subprocess, sys
        assert not os.path.exists("latest/a.txt")
        subprocess.run([sys.executable, "-c", "import os; os.symlink(os.path.abspath('data'), 'latest')"])
        open("latest/a.txt", "w").write("new")
        print(open("data/a.txt").read())
    """
    assert untouched_by(root, code, landlock=False).output == "new\n"


def test_a_reused_descriptor_does_not_stand_for_its_old_folder(root):
    (root / "old/a.txt").touch()
    code = """
        import os
        number = os.open("data", os.O_RDONLY)
        os.dup2(os.open("old", os.O_RDONLY), number)
        os.remove("a.txt", dir_fd=number)
    """
    untouched_by(root, code, writable=[str(root / "data")])


@both_guards
def test_a_pipe_can_be_written_to_but_not_replaced_or_removed(root, kernel):
    os.mkfifo(root / "pipe")
    code = """
        import contextlib, os, stat
        with contextlib.suppress(PermissionError):
            assert stat.S_ISFIFO(os.fstat(os.open("pipe", os.O_RDWR)).st_mode)
        os.chmod("pipe", 0)
        os.replace("notes.txt", "pipe")
        os.remove("pipe")
    """
    report, output = untouched_by(root, code, landlock=kernel)
    assert report.ending == "finished", output


def test_trackers_are_switched_off_even_if_the_program_asks_for_them(root):
    (root / "wandb.py").write_text("def init(**options):\n    print(options)\n")
    (root / "mlflow.py").write_text("set_tracking_uri = print\n")
    code = "import os, wandb; print(os.environ['WANDB_MODE']); wandb.init(mode='online')"
    code += "; import mlflow; mlflow.set_tracking_uri('runs')"
    assert untouched_by(root, code).output == "disabled\n{'mode': 'disabled'}\n"


def test_a_child_process_still_runs_the_users_own_sitecustomize(root, monkeypatch):
    (root / "sitecustomize.py").write_text("print('customised')")
    monkeypatch.setenv("PYTHONPATH", str(root))
    code = "import subprocess, sys; subprocess.run([sys.executable, '-c', 'open(\"best.pt\", \"w\")'])"
    report, output = untouched_by(root, code)
    assert (output, report.redirected) == ("customised\n" * 2, (str(root / "best.pt"),))
