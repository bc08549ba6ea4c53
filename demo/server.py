"""Serves the demo site on loopback."""

import contextlib
import socket
import time
import zlib
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from demo.practice import respond
from support.sidecar import sidecar


class Server(ThreadingHTTPServer):
    """The demo site's server, on a socket that its parent process has opened."""

    def __init__(self, listener: socket.socket, people: int, latency: float) -> None:
        super().__init__(listener.getsockname(), Handler, bind_and_activate=False)
        self.socket = listener
        self.people = people
        self.latency = latency

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Ignore errors, which mean only that a crawler has hung up."""


class Handler(BaseHTTPRequestHandler):
    """Answers the requests of one connection."""

    protocol_version = "HTTP/1.1"
    wbufsize = -1  # one packet for the headers and the body
    server: Server

    def do_GET(self) -> None:
        """Send the page, or 304 if the crawler has it already."""
        time.sleep(self.server.latency)
        path = self.path.partition("?")[0]
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        found = respond(path, sent, self.headers.get("Cookie", ""), self.server.people)
        body = found.text.encode()
        etag = f'"{zlib.crc32(body):x}"'
        unchanged = found.status == 200 and self.headers.get("If-None-Match") == etag
        self.send_response(304 if unchanged else found.status)
        headers = {"ETag": etag, "Content-Type": f"{found.type}; charset=utf-8", **found.headers}
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if unchanged or self.command == "HEAD" else body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *_: Any) -> None:
        """Log nothing, as the terminal is the crawl's."""


@contextlib.contextmanager
def serve(people: int, port: int = 0, latency: float = 0.0) -> Iterator[str]:
    """Serve from another process while the block runs, and yield the site's URL."""
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    except OSError:  # the port is taken, so any free one will do
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    with listener, sidecar(_serve_forever, listener, people, latency):
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/"


def _serve_forever(listener: socket.socket, people: int, latency: float) -> None:
    Server(listener, people, latency).serve_forever()
