"""Servers on the loopback interface that stand for other people's, and remember what reached them."""

import contextlib
import http.server
import json
import select
import socket
import socketserver
import ssl
import threading

PAYLOAD = b"weights" * 1000


class Web(http.server.BaseHTTPRequestHandler):
    """A web server that is also a small Hub, and a proxy for servers on the loopback interface."""

    protocol_version = "HTTP/1.1"

    def handle(self):
        with contextlib.suppress(OSError):
            if not isinstance(self.request, ssl.SSLSocket) and self.rfile.peek(1)[:1] == b"\5":
                self.socks()
            else:
                super().handle()

    def socks(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        port = int.from_bytes(self.rfile.read(10)[8:], "big")
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        self.tunnel(port)

    def do_CONNECT(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.tunnel(int(self.path.rpartition(":")[2]))

    def tunnel(self, port):
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", port)) as far:
            ends = {self.request: far, far: self.request}
            while data := (end := select.select(ends, [], [])[0][0]).recv(65536):
                ends[end].sendall(data)

    def answer(self):
        self.server.seen.append(f"{self.command} {self.path}")
        asked = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        status, body, headers = 200, PAYLOAD, {"ETag": '"1"', "X-Repo-Commit": "a" * 40}
        if self.path.endswith("/moved"):
            status, body, headers = 302, b"", {"Location": "/file"}
        elif self.path.endswith("/whoami-v2"):
            body = b'{"name": "me"}'
        elif "/paths-info/" in self.path:
            body = b'[{"type": "file", "path": "model.pt", "size": 7000, "oid": "1"}]'
        elif "/preupload/" in self.path:
            files = [
                {**file, "uploadMode": "regular", "shouldIgnore": False}
                for file in json.loads(asked)["files"]
            ]
            body = json.dumps({"files": files}).encode()
        elif "/commit/" in self.path:
            url = f"http://{self.headers['Host']}/me/model/commit/{'a' * 40}"
            body = json.dumps({"commitUrl": url, "commitOid": "a" * 40}).encode()
        elif "/info/refs" in self.path:
            body = b""
        elif "/api/" in self.path or "/new/" in self.path:
            status, body, headers = 404, b"{}", {"X-Error-Code": "RepoNotFound"}
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *args):
        pass


class Greeter(socketserver.BaseRequestHandler):
    """Speaks first, as a mail server does."""

    def handle(self):
        with contextlib.suppress(OSError):
            self.request.sendall(b"220 ready\r\n")
            while data := self.request.recv(65536):
                self.server.seen.append(data)
                self.request.sendall(b"250 ok\r\n")


class Datagrams(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.seen.append(self.request[0])


@contextlib.contextmanager
def serving(handler, kind=socketserver.ThreadingTCPServer, address=("127.0.0.1", 0), certificate=None):
    with kind(address, handler) as server:
        server.seen = []
        server.port = server.server_address[1]
        server.url = f"http{'s' * bool(certificate)}://127.0.0.1:{server.port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            context.set_alpn_protocols(["h2", "http/1.1"])
            server.socket = context.wrap_socket(
                server.socket, server_side=True, do_handshake_on_connect=False
            )
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def changes(server):
    return [request for request in server.seen if not request.startswith(("GET ", "HEAD "))]
