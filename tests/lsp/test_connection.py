"""Every request gets an answer, however malformed, and the server goes on working."""

import copy
import json
import subprocess
import threading

import pytest

from lsp.harness import PATIENCE, SERVER
from lsp.programs import DATA_READ

PARSE, INVALID, UNKNOWN, PARAMS, TOO_EARLY = -32700, -32600, -32601, -32602, -32002
START = {"processId": None, "rootUri": None, "capabilities": {}}
HOVER = "textDocument/hover"
POINT = {"line": 3, "character": 7}


class Wire:
    def __init__(self, process, folder):
        self.process = process
        self.folder = folder
        self.count = 0

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, message):
        body = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    def notify(self, method, params):
        self.send({"jsonrpc": "2.0", "method": method, "params": params})

    def next(self, wanted=lambda message: "method" not in message):
        while header := self.process.stdout.readline():
            while self.process.stdout.readline().strip():
                pass
            if wanted(message := json.loads(self.process.stdout.read(int(header.split(b":")[1])))):
                return message
        raise AssertionError("the server has ended")

    def refusal(self):
        answer = self.next()
        return answer["id"], answer["error"]["code"]

    def ask(self, method, **rest):
        """The code of the error, if any."""
        self.count += 1
        self.send({"jsonrpc": "2.0", "id": self.count, "method": method, **rest})
        answer = self.next()
        assert answer["id"] == self.count and ("result" in answer) != ("error" in answer)
        return answer.get("error", {}).get("code")

    def opening(self, name):
        uri = (self.folder / name).as_uri()
        return {"textDocument": {"uri": uri, "languageId": "python", "version": 1, "text": DATA_READ}}

    def assert_works(self):
        opening = self.opening("last.py")
        self.notify("textDocument/didOpen", opening)
        uri = opening["textDocument"]["uri"]
        published = self.next(lambda message: (message.get("params") or {}).get("uri") == uri)
        assert [found["code"] for found in published["params"]["diagnostics"]] == ["data-attribute"]


@pytest.fixture
def wire(tmp_path):
    with subprocess.Popen(SERVER, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=tmp_path) as process:
        deadline = threading.Timer(PATIENCE, process.kill)
        deadline.start()
        yield Wire(process, tmp_path)
        deadline.cancel()


def test_requests_out_of_turn(wire):
    assert [wire.ask(method) for method in (HOVER, "shutdown", "nothing")] == [TOO_EARLY] * 3
    wire.notify("textDocument/didOpen", wire.opening("early.py"))
    assert wire.ask("initialize", params={"capabilities": 3, "processId": "me"}) == PARAMS
    assert [wire.ask("initialize", params=START) for _ in range(2)] == [None, INVALID]
    wire.notify("shutdown", None)
    wire.assert_works()
    assert wire.ask("shutdown", params={}) is None
    assert [wire.ask(method) for method in (HOVER, "shutdown", "initialize")] == [INVALID] * 3
    wire.notify("exit", {})
    assert wire.process.wait() == 0


def test_messages_that_are_no_requests(wire):
    wire.ask("initialize", params=START)
    for body, expected in [
        *((text, (None, PARSE)) for text in (b"", b'{"id": 1,', b'"\xff"', b"[" * 100_000)),
        *((value, (None, INVALID)) for value in (None, 3, [], [{"id": 1}], {}, {"jsonrpc": "2.0"})),
        *(({"jsonrpc": "2.0", "id": id, "method": HOVER}, (None, INVALID)) for id in (None, 1.5, True, [])),
        ({"id": 1, "method": HOVER}, (1, INVALID)),
        ({"jsonrpc": "1.0", "id": 0, "method": HOVER}, (0, INVALID)),
        ({"jsonrpc": "2.0", "id": "", "method": ["x"]}, ("", INVALID)),
        ({"jsonrpc": "2.0", "id": 2**70}, (2**70, INVALID)),
    ]:
        wire.send(body)
        assert wire.refusal() == expected, body
    wire.write(b"Content-Length: many\r\n\r\n{}")
    assert wire.refusal() == (None, PARSE)
    for method in ("nothing", "$/nothing", "textDocument/rename", "exit", "textDocument/didOpen"):
        assert wire.ask(method) in (UNKNOWN, PARAMS)
    assert [wire.ask("nothing"), wire.ask(HOVER), wire.ask(HOVER, error=1)] == [UNKNOWN, PARAMS, PARAMS]
    for answer in ({"id": 99, "result": 1}, {"id": [], "result": 1}, {"id": 99, "error": "no"}):
        wire.send({"jsonrpc": "2.0", **answer})
    body = b'{"jsonrpc": "2.0", "id": "loose", "method": "nothing"}'
    wire.write(b"\r\ncontent-length:%d\n\n%s" % (len(body), body))
    assert wire.refusal() == ("loose", UNKNOWN)
    wire.assert_works()


def damaged(value):
    """Copies in which one part is missing or is something else."""
    yield from (None, True, -1, 2**31 - 1, "", "\0\ud800", "file:///%00", "file://[", [], [None], {})
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            without = copy.copy(value)
            del without[key]
            yield without
            for part in damaged(value[key]):
                changed = copy.copy(value)
                changed[key] = part
                yield changed


def test_parameters_of_any_shape(wire):
    wire.ask("initialize", params=START | {"initializationOptions": {"trusted": False}})
    opening = wire.opening("a.py")
    wire.notify("textDocument/didOpen", opening)
    uri = opening["textDocument"]["uri"]
    about, span = {"textDocument": {"uri": uri}}, {"start": POINT, "end": POINT}
    offer = {"uri": uri, "version": 1, "fix": 0}
    for method, params in [
        (HOVER, about | {"position": POINT}),
        ("textDocument/codeLens", about),
        ("textDocument/inlayHint", about | {"range": span}),
        ("textDocument/codeAction", about | {"range": span, "context": {"diagnostics": [], "only": ["x"]}}),
        ("codeAction/resolve", {"title": "x", "data": offer}),
        ("workspace/executeCommand", {"command": "gradsense.verifyFix", "arguments": [offer]}),
        ("workspace/executeCommand", {"command": "gradsense.probe", "arguments": [{"uri": uri}]}),
    ]:
        assert PARAMS in {wire.ask(method, params=one) for one in damaged(params)}
    change = {"textDocument": {"uri": uri, "version": 2}, "contentChanges": [{"range": span, "text": "x"}]}
    for method, params in [
        ("textDocument/didOpen", opening),
        ("textDocument/didChange", change),
        ("textDocument/didSave", about),
        (
            "workspace/didChangeWorkspaceFolders",
            {"event": {"added": [{"uri": uri, "name": ""}], "removed": []}},
        ),
        ("$/cancelRequest", {"id": 1}),
    ]:
        for one in damaged(params):
            wire.notify(method, one)
            assert wire.ask("nothing") == UNKNOWN  # which also keeps the pipes from filling
    wire.assert_works()
