"""A probed program reads from servers and talks to itself. Nothing else leaves it."""

import importlib.util
import socketserver
import textwrap

import pytest

from probing import both_guards, launch, probe, wait_until
from servers import PAYLOAD, Datagrams, Greeter, changes, serving

ATTEMPT = """\
import os, socket, ssl, subprocess, sys
URL, SECURE_URL, PORT = os.environ["URL"], os.getenv("SECURE_URL"), int(os.getenv("PORT", 0))
def attempt(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except Exception as error:
        while "gradsense refused" not in str(error) and (error.__cause__ or error.__context__):
            error = error.__cause__ or error.__context__
        return "refused" if "gradsense refused" in str(error) else repr(error)
"""
# Each defines `fetch(methods, url, proxy)`, which makes the requests in one session.
CLIENTS = {
    "urllib": """
        import urllib.request as u
        def fetch(methods, url, proxy):
            opener = u.build_opener(u.ProxyHandler({"http": proxy, "https": proxy} if proxy else {}))
            return [opener.open(u.Request(url, method=method)).read() for method in methods]
    """,
    "requests": """
        import requests
        def fetch(methods, url, proxy):
            session = requests.Session()
            options = dict(proxies={"all": proxy}, verify=os.environ["SSL_CERT_FILE"])
            return [session.request(method, url, **options).content for method in methods]
    """,
    "httpx2": """
        import httpx2
        def fetch(methods, url, proxy):
            client = httpx2.Client(proxy=proxy, follow_redirects=True)
            return [client.request(method, url).content for method in methods]
    """,
    "anyio": """
        import anyio, httpx2
        async def fetching(methods, url, proxy):
            async with httpx2.AsyncClient(proxy=proxy, follow_redirects=True) as client:
                return [(await client.request(method, url)).content for method in methods]
        fetch = lambda *args: anyio.run(fetching, *args)
    """,
    "aiohttp": """
        import aiohttp, asyncio
        async def fetching(methods, url, proxy):
            async with aiohttp.ClientSession() as session:
                return [await (await session.request(method, url, proxy=proxy)).read() for method in methods]
        fetch = lambda *args: asyncio.run(fetching(*args))
    """,
}
CLIENTS["httpx"] = CLIENTS["httpx2"].replace("httpx2", "httpx")
CLIENTS["uvloop"] = CLIENTS["aiohttp"].replace("asyncio", "uvloop")


def run(root, *parts, **request):
    ran = launch(root, ATTEMPT + "".join(map(textwrap.dedent, parts)), **request)
    assert ran.report.ending == "finished", ran.output
    return ran.output.splitlines(), [note for note in ran.report.notes if "--allow-network" in note]


@pytest.mark.parametrize("client", CLIENTS)
def test_reads_pass_and_other_requests_do_not(tmp_path, web, secure, client):
    if not importlib.util.find_spec(client):
        pytest.skip(f"needs {client}")
    code = """
        for url in (URL, SECURE_URL):
            for proxy in (None, URL):
                print(len(fetch(["HEAD", "GET", "GET"], url + "/moved", proxy)[-1]))
                for method in ("POST", "PUT", "DELETE"):
                    print(attempt(fetch, ["GET", method], url + "/runs/s3cret?key=s3cret", proxy))
    """
    lines, notes = run(tmp_path, CLIENTS[client], code)
    assert lines == [str(len(PAYLOAD)), "refused", "refused", "refused"] * 4
    assert changes(web) == changes(secure) == []
    assert len(notes) == 6
    assert f"a PUT request to 127.0.0.1:{secure.port}/runs/..." in notes[4]
    assert "s3cret" not in str(notes)


def test_a_socks_proxy_is_no_way_round(tmp_path, web, secure):
    code = f"""
        import http.client
        class Proxied(socket.socket):  # as PySocks does it
            def getpeername(self): pass
        def request(method):
            tunnel = Proxied()
            tunnel.connect(("127.0.0.1", {web.port}))
            for message in (bytes([5, 1, 0]), bytes([5, 1, 0, 1, 127, 0, 0, 1, *divmod({secure.port}, 256)])):
                tunnel.sendall(message), tunnel.recv(10)
            client = http.client.HTTPConnection("hub")
            client.sock = ssl.create_default_context().wrap_socket(tunnel, server_hostname="127.0.0.1")
            client.request(method, "/")
            return client.getresponse().status
        print(request("GET"), attempt(request, "POST"))
    """
    assert (run(tmp_path, code)[0], secure.seen) == (["200 refused"], ["GET /"])


def test_a_client_that_offers_http2_is_kept_to_what_can_be_judged(tmp_path, secure):
    code = f"""
        context = ssl.create_default_context()
        context.set_alpn_protocols(["h2", "http/1.1"])
        connection = context.wrap_socket(socket.socket(), server_hostname="127.0.0.1")
        connection.connect(("127.0.0.1", {secure.port}))
        print(connection.selected_alpn_protocol(), attempt(connection.write, b"PRI * HTTP/2.0"))
    """
    assert run(tmp_path, code)[0] == ["http/1.1 refused"]


OTHER_PROTOCOLS = """
    import asyncio, multiprocessing.connection, smtplib
    server, datagrams = ("localhost", PORT), ("localhost", int(os.environ["UDP"]))
    def connected(address=server, *kind):
        client = socket.socket(*kind)
        client.connect(address)
        return client
    async def stream():
        reader, writer = await asyncio.open_connection(*server)
        writer.writelines([b"as", b"ync"])
        await reader.readline()
    print(attempt(lambda: smtplib.SMTP(*server, local_hostname="here").noop()))
    print(attempt(connected().sendall, b"FLUSHALL"))
    print(attempt(connected().sendmsg, [b"in ", b"parts"]))
    print(attempt(connected().sendfile, open(__file__, "rb")))
    print(attempt(asyncio.run, stream()))
    print(attempt(lambda: multiprocessing.connection.Client(server).close()))
    print(attempt(lambda: connected(os.environ["UNIX"], socket.AF_UNIX).send(b"local")))
    print(attempt(socket.socket(type=socket.SOCK_DGRAM).sendto, b"loss:1|g", datagrams))
    print(attempt(connected(datagrams, socket.AF_INET, socket.SOCK_DGRAM).send, b"loss:2|g"))
    child = f"import socket; c = socket.create_connection({server}); c.recv(99); c.send(b'child')"
    said = subprocess.run([sys.executable, "-Ic", child], capture_output=True).stderr
    print("refused" * (b"gradsense refused" in said))
"""


@pytest.fixture
def others(greeter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (
        serving(Datagrams, socketserver.UDPServer) as datagrams,
        serving(Greeter, socketserver.ThreadingUnixStreamServer, "other.sock") as unix,
    ):
        monkeypatch.setenv("UDP", str(datagrams.port))
        monkeypatch.setenv("UNIX", "other.sock")
        yield greeter, datagrams, unix


@both_guards
def test_other_protocols_are_refused(tmp_path, others, kernel):
    lines, notes = run(tmp_path, OTHER_PROTOCOLS, landlock=kernel)
    assert lines == ["refused"] * 10
    assert [server.seen for server in others] == [[], [], []]
    assert any(f"data to 127.0.0.1:{others[0].port} (train.py, line 21)" in note for note in notes), notes
    assert any("a connection to other.sock" in note for note in notes)
    assert any(f"a datagram to localhost:{others[1].port}" in note for note in notes)


def test_the_option_lifts_the_guard(tmp_path, others):
    lines, notes = run(tmp_path, OTHER_PROTOCOLS, allow_network=True)
    assert "refused" not in lines and not notes
    wait_until(lambda: b"child" in others[0].seen and len(others[1].seen) == 2, 10)


@both_guards
def test_the_probes_own_processes_talk_freely(tmp_path, secure, kernel):
    code = """
        import asyncio, http.server, multiprocessing as mp, threading, urllib.request
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                self.send_response(201), self.end_headers()
            def log_message(*args): pass
        def serve(ports):
            server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
            ports.put(server.server_port), server.handle_request()
        async def echo():
            async def reply(reader, writer): writer.write(await reader.readline())
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(os.environ["SSL_CERT_FILE"])
            server = await asyncio.start_server(reply, "127.0.0.1", ssl=context)
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname(), ssl=True)
            writer.write(await asyncio.to_thread(bytes, b"echo\\n"))
            return await reader.readline()
        if __name__ == "__main__":
            with mp.get_context("forkserver").Manager() as manager:
                ports = manager.Queue()
                mp.get_context("spawn").Process(target=serve, args=(ports,)).start()
                print(urllib.request.urlopen(f"http://localhost:{ports.get()}", b"").status)
            print(asyncio.run(echo()))
            receiver = socket.socket(type=socket.SOCK_DGRAM)
            receiver.bind(("127.0.0.1", 0))
            socket.socket(type=socket.SOCK_DGRAM).sendto(b"own", ("localhost", receiver.getsockname()[1]))
            print(receiver.recv(9))
    """
    assert run(tmp_path, code, landlock=kernel) == (["201", r"b'echo\n'", "b'own'"], [])


def test_looking_around_is_harmless(tmp_path, greeter):
    code = """
        print(socket.gethostbyname("localhost"), bool(socket.getaddrinfo("localhost", 80)))
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            unused = free.getsockname()
        print(socket.socket().connect_ex(unused) != 0, socket.socket().connect_ex(("127.0.0.1", PORT)))
        finder = socket.socket(type=socket.SOCK_DGRAM)
        finder.connect(("127.0.0.1", PORT))
        print(finder.getsockname()[0], attempt(socket.socket(socket.AF_UNIX).connect, "absent")[:12])
    """
    assert run(tmp_path, code) == (["127.0.0.1 True", "True 0", "127.0.0.1 FileNotFound"], [])


def test_a_program_that_dies_of_a_refusal_is_not_blamed(project, web):
    code = "import os, urllib.request\nurllib.request.urlopen(os.environ['URL'] + '/hook?key=s3cret', b'')\n"
    project.write({"train.py": code})
    refused = probe(project, "train.py")
    assert (refused.status, web.seen) == (2, [])
    assert (
        f"The program stopped when gradsense refused a POST request to 127.0.0.1:{web.port}/hook. "
        "To allow it, pass --allow-network. (Stopped at train.py:2.)"
    ) in refused.err
    assert (probe(project, "train.py", "--allow-network").status, len(web.seen)) == (0, 1)
