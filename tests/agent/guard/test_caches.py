"""Caches are read through. Of what a run adds, only finished downloads and compiled kernels last."""

import functools
import gzip
import hashlib
import http.server
import io
import os
import shutil
import tarfile
import threading
from pathlib import Path

import pytest

from probing import (
    both_guards,
    launch,
    needs_landlock,
    run_plainly,
    same_as_plainly,
    tree,
    untouched_by,
    wait_until,
)

WEIGHTS = b"pretrained weights"


class Files(http.server.BaseHTTPRequestHandler):
    """Also answers as the Hub does. `half` breaks off, and `packed` is compressed on the way."""

    def do_HEAD(self):
        body = self.server.files.get(name := self.path.rpartition("/")[2], WEIGHTS)
        sent = gzip.compress(body) if name == "packed" else body
        self.send_response(404 if name == "missing" else 200)
        self.send_header("Content-Length", str(len(sent) * (2 if name == "half" else 1)))
        self.send_header("Content-Encoding", "gzip" if name == "packed" else "identity")
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()
        return sent

    def do_GET(self):
        self.server.fetched.append(self.path.rpartition("/")[2])
        self.wfile.write(self.do_HEAD())

    def log_message(self, *args):
        pass


@pytest.fixture
def server(root, monkeypatch):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(root / "data", "set")
    with http.server.HTTPServer(("127.0.0.1", 0), Files) as server:
        server.fetched, server.files = [], {"set.tar": archive.getvalue(), "packed": b"to be or not to be"}
        for name in ("URL", "HF_ENDPOINT"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=functools.partial(server.serve_forever, 0.01), daemon=True).start()
        yield server
        server.shutdown()


FETCH = """
import os, shutil, urllib.request

def fetch(name, path):
    if not os.path.exists(path):
        urllib.request.urlretrieve(f"{os.environ['URL']}/{name}", path)
"""


def kept():
    store = Path(os.environ["GRADSENSE_CACHE_DIR"], "downloads")
    return sorted(path.name for path in store.rglob("*") if not path.is_dir())


@both_guards
def test_a_cache_is_read_and_never_changed(root, kernel, monkeypatch):
    for name in ("HF_HOME", "HF_DATASETS_CACHE", "TORCH_HOME", "TORCH_EXTENSIONS_DIR", "TRITON_CACHE_DIR"):
        monkeypatch.setenv(name, "data")
    monkeypatch.setenv("MPLCONFIGDIR", "old")
    code = """
        import os, shutil
        print(open(os.environ["HF_HOME"] + "/a.txt").read(), sorted(os.listdir("data")), os.listdir("old"))
        open("data/a.txt", "w").write("trained"), open("data/last.pt", "w").write("trained")
        shutil.rmtree("data/deep"), shutil.move("best.pt", "old")
    """
    outputs = [untouched_by(root, code, landlock=kernel).output for _ in range(2)]
    assert (outputs, kept()) == (["data/a.txt ['a.txt', 'deep'] ['c']\n"] * 2, [])


@both_guards
def test_a_download_is_kept_with_what_was_unpacked_and_nothing_else(root, server, kernel):
    code = f"""{FETCH}
def download_and_train():
    os.mkdir("fetched")
    if not os.path.exists("fetched/set"):
        fetch("set.tar", "fetched/set.tar")
        shutil.unpack_archive("fetched/set.tar", "fetched", filter="data")
        os.remove("fetched/set.tar")
    fetch("weights", "start.pt")
    print(open("fetched/set/deep/b.txt").read(), open("start.pt").read(), os.path.exists("last.pt"))
    open("last.pt", "w").write("x" * os.path.getsize("start.pt"))
    shutil.copy("start.pt", "resume.pt")
    shutil.unpack_archive(shutil.make_archive("mine", "zip", "old"), "restored")

download_and_train()
"""
    outputs = [untouched_by(root, code, landlock=kernel).output for _ in range(2)]
    assert outputs == ["data/deep/b.txt pretrained weights False\n"] * 2
    assert (server.fetched, kept()) == (["set.tar", "weights"], ["a.txt", "b.txt", "start.pt"])


def test_what_is_partial_an_error_page_or_changed_since_is_not_kept(root, server):
    code = f"""{FETCH}
import httpx2
url = os.environ["URL"]
response = urllib.request.urlopen(url + "/half")
open("half", "wb").write(response.read(999) + response.read(999))
open("error", "wb").write(httpx2.get(url + "/missing").content)
open("text", "w").write(httpx2.get(url + "/packed").text)
fetch("set.tar", "changed")
open("changed", "r+").write("x")
"""
    pytest.importorskip("httpx2")
    assert (untouched_by(root, code).report.ending, kept()) == ("finished", ["text"])


def test_a_real_file_wins_and_a_deletion_does_not_last(root, server):
    code = f"{FETCH}\nfetch('weights', 'start.pt'); print(open('start.pt').read())"
    launch(root, code)
    assert launch(root, f"{code}; os.remove('start.pt'); print(os.path.exists('start.pt'))").output.endswith(
        "False\n"
    )
    assert launch(root, code).output == "pretrained weights\n"
    (root / "start.pt").write_text("real")
    assert (launch(root, code).output, server.fetched) == ("real\n", ["weights"])


def test_a_program_that_takes_its_download_for_proof_of_other_files_still_runs(root, server):
    code = f"""{FETCH}
if not os.path.exists("corpus"):
    os.mkdir("corpus")
    fetch("weights", "corpus/raw")
    open("corpus/tokens.bin", "w").write("prepared")
print(open("corpus/tokens.bin").read())
"""
    runs = [untouched_by(root, code) for _ in range(3)]
    assert [run.report.ending for run in runs] == ["finished"] * 3
    assert any("run again" in note for note in runs[1].report.notes)
    assert runs[2].output == "prepared\n"


@both_guards
def test_the_hubs_cache_is_filled_once_even_by_a_program_that_fails(root, server, kernel, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(root / "data"))
    monkeypatch.setenv("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    code = """
        import ctypes, os, huggingface_hub
        path = huggingface_hub.hf_hub_download("someone/model", "model.bin")
        open(os.path.join(os.path.dirname(path), "tuned.bin"), "x").write("trained")
        print(open(path).read(), ctypes.CDLL(None).access(path.encode(), os.R_OK))
        raise SystemExit(1)
    """
    for _ in range(2):
        assert untouched_by(root, code, landlock=kernel).output.endswith("pretrained weights 0\n")
    assert server.fetched.count("model.bin") == 1
    assert "model.bin" in kept() and not [name for name in kept() if name.endswith((".lock", "tuned.bin"))]


@needs_landlock
@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_a_download_with_shell_commands_lands_in_the_overlay(root, server):
    code = """
        import os
        os.system("curl -sO $URL/set.tar && tar xf set.tar -C old && curl -so best.pt $URL/weights")
        os.system("curl -s $URL/set.tar | tar -x --directory=$PWD/data; curl -s $URL/packed >data/text.gz")
        os.system("gunzip data/text.gz")
        print([open(name).read() for name in ("old/set/a.txt", "data/set/a.txt", "best.pt", "data/text")])
    """
    same_as_plainly(root, code)


def test_a_kernel_that_triton_has_stored_is_kept(root):
    (root / "triton/runtime").mkdir(parents=True)
    (root / "triton/runtime/cache.py").write_text(
        "import os\nclass FileCacheManager:\n    def put(self, data, name):\n"
        "        open('data/deep/partial', 'w').write(data); os.replace('data/deep/partial', 'data/' + name)"
    )
    untouched_by(root, "import triton.runtime.cache as c; c.FileCacheManager().put('code', 'add.cubin')")
    assert kept() == ["add.cubin"]


BUILD = """
import ctypes, os, torch.utils.cpp_extension as extension
os.makedirs("generated", exist_ok=True)
extension._maybe_write("generated/answer.cpp", 'extern "C" int answer() { return 42; }')
library = extension.load("answer", ["generated/answer.cpp"], is_python_module=False, verbose=True)
print("the answer is", ctypes.CDLL(library).answer())
"""


@pytest.mark.skipif(not (shutil.which("ninja") and shutil.which("c++")), reason="needs ninja and a compiler")
class TestExtensions:
    @pytest.fixture(autouse=True)
    def cache(self, root, monkeypatch):
        monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(root / "data"))

    @both_guards
    def test_a_killed_build_hangs_nothing_and_a_finished_one_is_reused(self, root, kernel, monkeypatch):
        compiler = root / "c++"
        compiler.write_text(
            '#!/bin/sh\ncase "$*" in *.cpp*) [ "$SLOW" ] && : >began && sleep 600;; esac\nc++ "$@"'
        )
        compiler.chmod(0o700)
        monkeypatch.setenv("CXX", str(compiler))
        monkeypatch.setenv("SLOW", "yes")
        cancel, cache = threading.Event(), Path(os.environ["GRADSENSE_CACHE_DIR"])
        threading.Thread(target=lambda: (wait_until(lambda: any(cache.rglob("began"))), cancel.set())).start()
        assert untouched_by(root, BUILD, landlock=kernel, cancel=cancel).report.ending == "cancelled"
        assert not list(cache.rglob("*lock"))
        monkeypatch.delenv("SLOW")
        first, second = (untouched_by(root, BUILD, landlock=kernel).output for _ in range(2))
        assert "answer.o" in first and "the answer is 42" in first
        assert "answer.o" not in second and "the answer is 42" in second

    def test_the_users_own_build_is_used(self, root):
        (root / "train.py").write_text(BUILD)
        run_plainly(root)
        assert "the answer is 42" in untouched_by(root, BUILD).output
        assert not tree(Path(os.environ["GRADSENSE_CACHE_DIR"], "extensions"))
