"""Which bytes are a read, however a client cuts them up."""

import pytest

from gradsense.agent.network.downloaders import is_download
from gradsense.agent.network.reads import NotARead, RequestState


def request(line, *headers, body=""):
    lengths = [f"Content-Length: {len(body)}"] if body else []
    return "\r\n".join([f"{line} HTTP/1.1", "Host: hub", *headers, *lengths, "", body]).encode()


GET, POST = request("GET /file?a=1"), request("POST /api/runs", body="{}")


def test_a_read_may_be_cut_anywhere_and_the_next_request_is_still_judged():
    reads = GET + request("GET /search", body="DELETE / HTTP/1.1\r\n\r\n") + request("HEAD http://hub/file")
    for size in range(1, len(reads) + 1):
        progress = RequestState()
        for start in range(0, len(reads), size):
            progress = progress.after(reads[start : start + size])
        assert progress == RequestState()
    with pytest.raises(NotARead):
        RequestState().after(reads + POST)


@pytest.mark.parametrize(
    "path",
    [
        "/api/models/gpt2/paths-info/main",
        "/mirror/api/datasets/me/set/paths-info/refs%2Fpr%2F1",
        "/api/buckets/me/bucket/paths-info",
        "/api/validate-yaml",
    ],
)
def test_some_posts_to_the_hub_only_read(path):
    assert RequestState().after(request(f"POST {path}", body="paths=a")) == RequestState()


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (POST, "a POST request hub/api/..."),
        (POST[:25], "a POST request /api/..."),
        (request("POST /api/models/me/paths-info/commit/main"), "a POST request hub/api/..."),
        (request("POST /log?next=/api/validate-yaml"), "a POST request hub/log"),
        (request("PUT http://me:secret@hub/v1?token=secret"), "a PUT request hub/v1"),
        (request("DELETE /bot1:secret/chat"), "a DELETE request hub/..."),
        (request("GET /", "Upgrade: websocket"), "a websocket hub"),
        (b"GET counter\r\n", "data "),
        (b"*1\r\n$8\r\nFLUSHALL\r\n", "data "),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "data "),
        (b"\x16\3\1 a greeting of TLS that we cannot look into", "data "),
        (b"\5\0\0\0hello", "data "),
    ],
)
def test_anything_else_is_named_without_its_secrets(data, said):
    with pytest.raises(NotARead) as caught:
        RequestState().after(data)
    assert f"{caught.value.what} {caught.value.host}{caught.value.path}" == said


@pytest.mark.parametrize(
    "opening",
    [
        [request("CONNECT hub:80")],
        [b"\5\2\0\2", b"\1\2me\2pw", b"\5\1\0\3\3hub\0P"],
        [b"\4\1\0P\x7f\0\0\1me\0"],
    ],
)
def test_what_follows_a_proxys_opening_is_judged(opening):
    progress = RequestState()
    for data in [*opening, GET]:
        progress = progress.after(data)
    with pytest.raises(NotARead):
        progress.after(POST)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("curl -fsSLo data.zip URL", True),
        ("curl --retry 3 -C - -O -H Accept:* URL", True),
        ("curl -o -d URL", True),
        ("wget -nc -q --no-check-certificate -P data -O- --tries=2 URL", True),
        ("curl -sd loss=1 URL", False),
        ("curl -XDELETE URL", False),
        ("curl URL -T model.pt", False),
        ("curl --json {} URL", False),
        ("curl -K options URL", False),
        ("wget --post-data=a URL", False),
        ("wget -e method=PUT URL", False),
        ("git -C push -c a=b fetch origin", True),
        ("git -C fetch push", False),
        ("aws s3 cp model.pt s3://bucket", False),
    ],
)
def test_a_command_is_a_download_only_if_all_its_options_are_known(command, expected):
    program, *arguments = command.split()
    assert is_download(program, arguments) == expected
