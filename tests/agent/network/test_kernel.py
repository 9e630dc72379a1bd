"""Native code and other programs, whose connections only the kernel sees."""

import shutil
import socket
import subprocess
import textwrap
import threading

import pytest

from gradsense.agent.network import kernel, supervisor
from gradsense.agent.protocol import Scratch
from probing import launch, wait_until
from servers import PAYLOAD, changes

pytestmark = pytest.mark.skipif(not kernel.machine(), reason="needs seccomp's notifications")

# PyDLL holds the interpreter's lock during the call, as some extensions do.
NATIVE = """\
import ctypes, errno, os, socket, struct, subprocess
libc, URL = ctypes.PyDLL(None, use_errno=True), os.environ["URL"]
def internet(port):
    return struct.pack("=H", socket.AF_INET) + struct.pack(">H4B8x", int(port), 127, 0, 0, 1)
def unix(path):
    return struct.pack("=H", socket.AF_UNIX) + path.encode()
def connect(address):
    client = libc.socket(struct.unpack_from("=H", address)[0], socket.SOCK_STREAM, 0)
    return errno.errorcode[ctypes.get_errno()] if libc.connect(client, address, len(address)) else "connected"
def shell(command):
    return subprocess.run(command, shell=True, capture_output=True)
"""


def run(root, code, **request):
    ran = launch(root, NATIVE + textwrap.dedent(code), **request)
    assert ran.report.ending == "finished", ran.output
    return ran.output.split(), [note for note in ran.report.notes if "--allow-network" in note]


def test_native_code_reaches_only_the_probes_own_servers(tmp_path, greeter):
    code = """
        print(connect(internet(os.environ["PORT"])), connect(unix("\\0gradsense-" + os.environ["PORT"])))
        server = socket.socket()
        server.bind(("127.0.0.1", 0))
        print(connect(internet(server.getsockname()[1])))
        libc.listen(server.fileno(), 2)
        print(connect(internet(server.getsockname()[1])))
        print(socket.create_connection(server.getsockname()).send(b"!"))
    """
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(f"\0gradsense-{greeter.port}")
        other.listen()
        words, notes = run(tmp_path, code)
        assert words == ["EPERM", "EPERM", "ECONNREFUSED", "connected", "1"]
        assert len(notes) == 2 and f"127.0.0.1:{greeter.port} from native code in `python" in notes[0]
        for options in ({"allow_network": True}, {"landlock": False}):
            assert run(tmp_path, "print(connect(internet(os.environ['PORT'])))", **options) == (
                ["connected"],
                [],
            )


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("git")), reason="needs curl and git")
def test_other_programs_download_and_do_not_upload(tmp_path, web):
    setup = "git init -q && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a"
    subprocess.run(setup, shell=True, cwd=tmp_path, check=True)
    code = """
        print(len(shell("curl -fsSL $URL/moved").stdout), shell("git ls-remote $URL/read").returncode)
        shell("curl -d loss=1 $URL/log; git push $URL/write HEAD:main")
    """
    words, notes = run(tmp_path, code)
    assert words == [str(len(PAYLOAD)), "0"]
    assert changes(web) == [] and "/write" not in str(web.seen)
    assert [note.split("`")[1][:4] for note in notes] == ["curl", "git-"]


def test_signals_do_not_break_pythons_connections(tmp_path):
    code = """
        import signal
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
        for family, address in [(socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_UNIX, "")] * 100:
            server = socket.socket(family)
            server.bind(address), server.listen()
            for timeout in (None, 5):
                with socket.socket(family) as client:
                    client.settimeout(timeout), client.connect(server.getsockname()), client.send(b"!")
            server.close()
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    assert run(tmp_path, code) == ([], [])


def test_the_supervisor_is_no_child_of_the_program_and_ends_with_it(tmp_path):
    code = """
        connect(unix("absent"))
        print(os.environ["GRADSENSE_SCRATCH"])
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            print("childless")
    """
    (scratch, children), _ = run(tmp_path, code)
    assert children == "childless"
    commands = ["ps", "-ww", "-eo", "args"]
    wait_until(lambda: scratch not in subprocess.check_output(commands, text=True), 10)


def test_the_first_process_reads_an_address_that_the_supervisor_may_not(tmp_path, monkeypatch):
    def as_under_yama(process, address, length):
        if threading.current_thread() is threading.main_thread() or process == 2:
            raise PermissionError
        return b"address"

    monkeypatch.setattr(kernel, "read_memory", as_under_yama)
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs:
        threading.Thread(target=kernel.read_for_supervisor, args=(ours,), daemon=True).start()
        reader = supervisor.Supervisor(Scratch(str(tmp_path)), theirs)
        assert reader.read(1, 4096, 7) == b"address"
        with pytest.raises(PermissionError):
            reader.read(2, 4096, 7)
