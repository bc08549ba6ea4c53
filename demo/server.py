"""Serves the demo site on loopback."""

import contextlib
import threading
import time
import zlib
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from demo.pages import page

ROBOTS = "User-agent: *\nDisallow: /private/\n"


class Server(ThreadingHTTPServer):
    request_queue_size = 1024
    people = 0
    latency = 0.0

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A crawler that hangs up is no news."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # one packet for the headers and the body
    server: Server

    def do_GET(self) -> None:
        time.sleep(self.server.latency)
        is_robots = self.path == "/robots.txt"
        text = ROBOTS if is_robots else page(self.path.partition("?")[0], self.server.people)
        body = (text or "No such page").encode()
        etag = f'"{zlib.crc32(body):x}"'
        unchanged = self.headers.get("If-None-Match") == etag
        self.send_response(304 if unchanged else 200 if text else 404)
        self.send_header("ETag", etag)
        self.send_header("Content-Type", f"text/{'plain' if is_robots else 'html'}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if unchanged else body)

    def log_message(self, *_: Any) -> None:
        pass


@contextlib.contextmanager
def serve(people: int, port: int = 0, latency: float = 0.0) -> Iterator[str]:
    """Serve on another thread while the block runs, and yield the site's URL."""
    with Server(("127.0.0.1", port), Handler) as server:
        server.people, server.latency = people, latency
        thread = threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
            thread.join()
