"""A web server that tests declare a page at a time, and whose log they can read."""

import atexit
import contextlib
import socket
import sys
import threading
import time
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Hit:
    method: str
    path: str
    headers: Message
    body: bytes
    time: float
    port: int  # the client's, which tells one connection from another
    in_flight: int  # including this one


@dataclass
class Answer:
    body: bytes | str = b""
    status: int = 200
    headers: dict = field(default_factory=dict)  # a list sends several lines, and None none


@dataclass
class Raw:
    """Bytes sent just as they are, after which the connection closes."""

    chunks: object
    pause: float = 0.0


def html(*links, title="page", body=""):
    anchors = "".join(f'<a href="{link}">link</a>' for link in links)
    return f"<html><head><title>{title}</title></head><body>{anchors}{body}</body></html>"


def redirect(location, status=302, **headers):
    return Answer(b"", status, {"Location": location, **headers})


def in_turn(*answers):
    """Give each answer once, and then the last one for good."""
    left = list(answers)
    return lambda hit: left.pop(0) if len(left) > 1 else left[0]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        web = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.requestline.split()[1]
        with web.lock:
            web.in_flight += 1
            hit = Hit(
                self.command,
                path,
                self.headers,
                body,
                time.monotonic(),
                self.client_address[1],
                web.in_flight,
            )
            web.log.append(hit)
        try:
            answer = web.pages.get(path, web.pages.get(path.partition("?")[0], web.otherwise))
            while callable(answer):
                answer = answer(hit)
        finally:
            with web.lock:
                web.in_flight -= 1
        if isinstance(answer, Raw):
            self.close_connection = True
            for chunk in answer.chunks:
                self.wfile.write(chunk)
                time.sleep(answer.pause)
        else:
            self.send(answer if isinstance(answer, Answer) else Answer(answer))

    def send(self, answer):
        body = answer.body.encode() if isinstance(answer.body, str) else answer.body
        headers = {"Content-Type": "text/html", "Content-Length": len(body), **answer.headers}
        if self.close_connection:
            headers["Connection"] = "close"
        lines = [f"HTTP/1.1 {answer.status} Status"] + [
            f"{name}: {value}"
            for name, values in headers.items()
            for value in (values if isinstance(values, list) else [values])
            if value is not None
        ]
        head = "\r\n".join([*lines, "", ""]).encode("latin-1")
        self.wfile.write(head + (b"" if self.command == "HEAD" else body))

    do_GET = do_POST = do_HEAD = do_PUT = do_DELETE = do_OPTIONS = answer

    def log_message(self, *args):
        pass


class Web(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, address="127.0.0.1", tls=None):
        super().__init__((address, 0), Handler)
        self.host = f"{address}:{self.server_port}"
        self.origin = f"{'https' if tls else 'http'}://{self.host}"
        self.url = f"{self.origin}/"
        self.pages, self.log, self.in_flight, self.lock = {}, [], 0, threading.Lock()
        self.otherwise = Answer("no such page", 404)
        if tls:
            self.socket = tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __setitem__(self, path, answer):
        self.pages[path] = answer

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        with contextlib.suppress(OSError):  # the crawler hung up
            raise

    def hits(self, path=None):
        """The requests for a path, or for everything but robots.txt."""
        return [
            hit for hit in self.log if (hit.path == path if path else hit.path != "/robots.txt")
        ]

    @property
    def paths(self):
        return [hit.path for hit in self.hits()]

    @contextlib.contextmanager
    def holding(self, path):
        """Keep a page back until the block ends, so that no crawl can finish before then."""
        over, answer = threading.Event(), self.pages.get(path, self.otherwise)
        self[path] = lambda hit: over.wait() and answer
        try:
            yield
        finally:
            over.set()

    def tree(self, size, width=5, delay=0.0):
        """Pages /p/0 to /p/size-1. Each links to its children, its parent and the root."""

        def page(hit):
            if not hit.path.startswith("/p/"):
                return Answer("no such page", 404)
            time.sleep(delay)
            n = int(hit.path[3:])
            children = range(n * width + 1, min(n * width + width + 1, size))
            return html(*(f"/p/{k}" for k in (*children, max(n - 1, 0) // width, 0)), title=n)

        self.otherwise = page
        return f"{self.origin}/p/0"


_reserved = contextlib.ExitStack()
atexit.register(_reserved.close)


def free_port():
    """A port that refuses connections until a server is started on it.

    On Linux it stays bound, so that no server of a test that runs beside this one is given it.
    """
    holder = _reserved.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    if sys.platform != "linux":
        holder.close()
    return port
