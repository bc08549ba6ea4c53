"""Serves the dashboard with waitress: by itself, or in a process beside a crawl."""

import contextlib
import logging
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from model.errors import SkitterError


def listen(host: str, port: int | None, default: int) -> tuple[socket.socket, str]:
    """A listening socket and its URL.

    If no port was asked for and the usual is taken, any will do.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for choice in (default, 0) if port is None else (port,):
        try:
            listener = socket.create_server((host, choice), family=family)
        except OSError as error:
            problem = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
        else:
            return (
                listener,
                f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/",
            )
    raise SkitterError(f"cannot listen on {host}, port {port or default}: {problem}")


def serve(
    listener: socket.socket,
    queue: str | None,
    token: str | None = None,
    names: Sequence[str] = (),
    also: Any = None,
) -> None:
    import waitress

    from dashboard.app import create_app
    from dashboard.catalog import Catalog

    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    waitress.serve(
        create_app(Catalog(queue, also), token, names), sockets=[listener], threads=6, _quiet=True
    )


@contextlib.contextmanager
def beside(listener: socket.socket, folder: Any) -> Iterator[None]:
    """In a process of its own and at a low priority, so that watching does not slow the crawl."""
    process = multiprocessing.get_context("spawn").Process(
        target=_serve_quietly, args=(listener, folder), daemon=True
    )
    with listener:
        process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def _serve_quietly(listener: socket.socket, folder: Any) -> None:
    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(19)
    threading.Thread(target=leave_with_parent, daemon=True).start()
    serve(listener, folder.queue if folder.is_fleet else None, also=folder)
