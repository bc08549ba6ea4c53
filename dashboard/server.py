"""Serves the dashboard with waitress: by itself, or in a process beside a crawl."""

import logging
import os
import socket
import time
from collections.abc import Callable, Sequence
from typing import Any

from model.errors import SkitterError
from persist.folder import CrawlFolder
from persist.stores.patience import give_up_after

SERVER_TIMEOUT = 2.0  # seconds for which a page waits for Redis


def listen(host: str, port: int | None, default: int) -> tuple[socket.socket, str]:
    """Return a listening socket and its URL. With no `port`, it tries `default` and then any."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for choice in (default, 0) if port is None else (port,):
        try:
            listener = socket.create_server((host, choice), family=family)
        except OSError as error:
            problem = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
        else:
            name = f"[{host}]" if ":" in host else host
            return listener, f"http://{name}:{listener.getsockname()[1]}/"
    raise SkitterError(f"cannot listen on {host}, port {port or default}: {problem}")


def serve(
    listener: socket.socket,
    queue: str | None,
    token: str | None = None,
    names: Sequence[str] = (),
    also: CrawlFolder | None = None,
    on_request: Callable[[], None] = lambda: None,
) -> None:
    """Serve until interrupted. `also` is a crawl to show wherever its folder is."""
    import waitress

    from dashboard.app import create_app
    from dashboard.catalog import Catalog

    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    give_up_after(SERVER_TIMEOUT)
    app = create_app(Catalog(queue, also), token, names)
    app.before_request(on_request)
    waitress.serve(app, sockets=[listener], threads=16, _quiet=True)


def serve_quietly(listener: socket.socket, folder: CrawlFolder, visited_at: Any) -> None:
    """Serve beside a crawl, at a low priority so that watching does not slow it.

    `visited_at` is a shared number, which gets the time of each request.
    """

    def note_visit() -> None:
        visited_at.value = time.time()

    if hasattr(os, "nice"):
        os.nice(19)
    serve(
        listener,
        folder.queue if folder.backend.is_distributed else None,
        also=folder,
        on_request=note_visit,
    )
