"""A probed program sees its own writes, and the user's files stay as they were."""

import functools
import http.server
import os
import shutil
import tarfile
import threading

import pytest

from probing import both_guards, launch, needs_landlock, run_plainly, tree

pytestmark = pytest.mark.usefixtures("unprivileged")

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
os.symlink(os.path.abspath("best.pt"), "latest.pt")
open("latest.pt", "w").write("through a link")
show(open("best.pt").read(), os.path.realpath("latest.pt"))
with tempfile.NamedTemporaryFile("w", delete=False) as file:
    file.write("atomic")
shutil.move(file.name, "best.pt")
with tempfile.TemporaryDirectory(dir=".") as folder:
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
        show(repr(error), error.filename)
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


@pytest.fixture
def root(project):
    files = ["notes.txt", "best.pt", "data/a.txt", "data/deep/b.txt", "old/c"]
    project.write({f"project/{name}": name for name in files})
    return project.root / "project"


def untouched_by(root, code, **options):
    (root / "train.py").touch()
    before = tree(root)
    ran = launch(root, code, **options)
    assert {**tree(root), "train.py": None} == {**before, "train.py": None}
    return ran


@both_guards
@pytest.mark.parametrize("code", [EVERYDAY, AT_RANDOM], ids=["everyday", "at random"])
def test_a_program_cannot_tell_that_its_writes_are_redirected(root, code, kernel):
    report, output = untouched_by(root, code, landlock=kernel)
    twin = shutil.copytree(root, root.with_name("twin"))
    assert output.splitlines() == run_plainly(twin).splitlines()
    assert report.ending == "finished"
    assert str(root / "old/c") in report.redirected


@both_guards
def test_libraries_read_back_what_they_save(root, kernel):
    code = """
        import glob, numpy, torch, safetensors.torch
        from torch.utils.tensorboard import SummaryWriter

        value = torch.arange(3.0)
        torch.save(value, "best.pt")
        assert torch.load("best.pt").equal(value) and torch.load("best.pt", mmap=True).equal(value)
        torch.jit.save(torch.jit.trace(torch.nn.ReLU(), value), "traced.pt")
        assert torch.jit.load("traced.pt")(value).equal(value)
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
    """
    report, output = untouched_by(root, code, landlock=kernel)
    assert report.ending == "finished", output
    assert {str(root / "best.pt"), str(root / "data/model.safetensors")} <= set(report.redirected)


@needs_landlock
def test_the_kernel_stops_native_code_and_other_programs(root):
    code = """
        import ctypes, subprocess
        assert ctypes.CDLL(None).truncate(b"best.pt", 0) == ctypes.CDLL(None).unlink(b"best.pt") == -1
        subprocess.run(["cp", "notes.txt", "best.pt"], env={"LC_ALL": "C"})
    """
    report, output = untouched_by(root, code)
    assert report.ending == "finished", output
    assert any("best.pt" in note and "`writable`" in note for note in report.notes)


def test_without_landlock_other_programs_are_refused_unless_allowed(root):
    code = "import os; os.system('echo started')"
    report, output = untouched_by(root, code, landlock=False)
    assert report.ending == "crashed"
    assert any("echo started" in note and "allow-subprocesses" in note for note in report.notes)
    report, output = launch(root, code, landlock=False, allow_subprocesses=True)
    assert (report.ending, output) == ("finished", "started\n")


@both_guards
def test_a_write_that_cannot_be_redirected_is_blocked_and_named(root, kernel):
    report, _ = untouched_by(root, "import io; io.FileIO('best.pt', 'w')", landlock=kernel)
    assert any("best.pt" in note and "`writable`" in note for note in report.notes)


@both_guards
def test_configured_folders_and_model_caches_stay_writable(root, kernel, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(root / "hub"))
    code = "for name in ('out/log', 'hub/model', 'best.pt'): open(name, 'w').write('new')"
    report, _ = launch(root, code, writable=[str(root / "out")], landlock=kernel)
    assert [(root / name).read_text() for name in ("out/log", "hub/model", "best.pt")] == [
        "new",
        "new",
        "best.pt",
    ]
    assert report.redirected == (str(root / "best.pt"),)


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
        overlay = sys.modules["gradsense_agent.guard.overlay"]
        def replace(source, target, real=overlay.replace):
            if os.path.dirname(source) != os.path.dirname(target):
                raise OSError(errno.EXDEV, "another file system")
            real(source, target)
        overlay.replace = replace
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


def test_a_cache_variable_that_names_the_project_does_not_make_it_writable(root, monkeypatch):
    monkeypatch.setenv("HF_HOME", ".")
    monkeypatch.setenv("MPLCONFIGDIR", str(root.parent))
    report, _ = untouched_by(root, "open('best.pt', 'w').write('new')")
    assert report.redirected == (str(root / "best.pt"),)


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


def test_a_downloaded_dataset_is_kept_for_the_next_probe_but_a_checkpoint_is_not(root):
    served = root.with_name("served")
    served.mkdir()
    (served / "corpus.txt").write_text("to be or not to be")
    with tarfile.open(served / "set.tar", "w") as archive:
        archive.add(root / "data", "set")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        code = f"""
            import os, shutil, urllib.request
            url = "http://127.0.0.1:{server.server_port}/"
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
            urllib.request.install_opener(opener)
            if not os.path.exists("fetched/set"):
                print("downloading")
                os.mkdir("fetched")
                urllib.request.urlretrieve(url + "set.tar", "fetched/set.tar")
                shutil.unpack_archive("fetched/set.tar", "fetched", filter="data")
                open("corpus.txt", "wb").write(opener.open(url + "corpus.txt").read())
            print(open("fetched/set/deep/b.txt").read(), open("corpus.txt").read(), os.path.exists("last.pt"))
            open("last.pt", "w").write("weights")
        """
        first = untouched_by(root, code)
        server.shutdown()
    second = untouched_by(root, code)
    assert second.output == "data/deep/b.txt to be or not to be False\n"
    assert first.output == "downloading\n" + second.output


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
