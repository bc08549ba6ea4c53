"""One connection to Redis. It waits out a restart, and explains the errors that will not pass."""

import contextlib
import hashlib
import logging
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from model.errors import RolledBackError, SkitterError, UsageError
from persist.stores.patience import PATIENCE
from persist.stores.store import FORMAT_VERSION
from support.text import redact

_ADVICE = "To keep everything through a restart, it needs appendonly yes."
log = logging.getLogger("skitter")


class Script:
    """A Lua script and its keys, encoded once in Redis's wire format.

    redis-py would encode the keys again for every call. That makes a single `pub` a tenth slower,
    and costs it a fifth more CPU time.
    """

    def __init__(self, source: bytes, keys: list[str]) -> None:
        self.source = source
        words = ["EVALSHA", hashlib.sha1(source).hexdigest(), str(len(keys)), *keys]
        self._start = b"*%d\r\n" % (len(words) + 1)
        self._start += b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in map(str.encode, words))

    def packed(self, argument: bytes) -> bytes:
        """Return a call of the script, ready to send."""
        return b"%s$%d\r\n%s\r\n" % (self._start, len(argument), argument)


class RedisConnection:
    """A connection that any thread may use, one command at a time."""

    def __init__(self, url: str) -> None:
        self.name = redact(url)
        self.lock = threading.RLock()
        self._is_closing = False
        self.disconnections = 0
        self._socket_thread: ThreadPoolExecutor | None = None
        self._listener: threading.Thread | None = None
        self._channel = ""
        try:
            # redis-py's own retries are off: only this module knows what is safe to send again.
            self._pool = redis.ConnectionPool.from_url(
                url,
                socket_timeout=PATIENCE.answer,
                socket_connect_timeout=PATIENCE.connection,
                retry=Retry(NoBackoff(), 0),
                protocol=2,
            )
            self._connection: Any = self._pool.make_connection()
        except (ValueError, TypeError):
            raise UsageError(f"{self.name} is not a valid Redis URL") from None
        self._has_answered = False
        if b"maxmemory_policy:allkeys" in self.send("INFO", "memory"):
            raise SkitterError(
                f"{self.name} may evict any key when it is full, which could delete the queue. "
                "Set its maxmemory-policy to noeviction."
            )

    def send(self, *command: Any) -> Any:
        """Send a command, or a Script and its argument. It must be safe to run twice."""
        with self.lock:
            if "gevent.monkey" not in sys.modules:
                return self._send_until_answered(command)
            # A socket that gevent has patched works only on the thread that made it.
            if self._socket_thread is None:
                self._socket_thread = ThreadPoolExecutor(1, "skitter-redis")
            return self._socket_thread.submit(self._send_until_answered, command).result()

    def _send_until_answered(self, command: tuple[Any, ...]) -> Any:
        down_since = 0.0
        while True:
            try:
                return self._exchange(command)
            except redis.AuthenticationError:
                raise SkitterError(f"{self.name} refused the user or the password") from None
            except (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError) as error:
                self._connection.disconnect()
                self.disconnections += 1
                waited = time.monotonic() - down_since if down_since else 0.0
                was_up = self._has_answered or isinstance(error, redis.BusyLoadingError)
                if not was_up or self._is_closing or waited >= PATIENCE.outage:
                    raise SkitterError(f"cannot reach {self.name}: {error}") from None
                if not down_since:
                    log.warning("Lost the connection to %s. Waiting for it.", self.name)
                    down_since = time.monotonic()
                time.sleep(min(0.05 + waited / 4, 1.0))
            except redis.RedisError as error:
                if not str(error).startswith("BUSY"):  # another client's long script
                    raise self._explain(error) from None
                time.sleep(0.1)
            except BaseException:  # a timeout or Ctrl-C. The next command must not get this answer.
                self._connection.disconnect()
                raise

    def _exchange(self, command: tuple[Any, ...]) -> Any:
        if isinstance(script := command[0], Script):
            self._connection.send_packed_command([script.packed(command[1])], check_health=False)
        else:
            self._connection.send_command(*command)
        try:
            answer = self._connection.read_response()
        except redis.exceptions.NoScriptError:
            self._exchange(("SCRIPT", "LOAD", script.source))
            return self._exchange(command)
        self._has_answered = True
        return answer

    def _explain(self, error: Exception) -> SkitterError:
        text = str(error)
        if "maxmemory" in text:
            text = "is full. Nothing is lost: give it more memory, and the same command resumes"
        elif text.startswith("FORMAT"):
            text = (
                f"holds format version {text.split()[1]}, and this Skitter reads {FORMAT_VERSION}"
            )
        elif text.startswith("VANISHED"):
            return RolledBackError(f"{self.name} no longer has this crawl. {_ADVICE}")
        elif text.startswith("ROLLBACK"):
            return RolledBackError(f"{self.name} has rolled back to an earlier state. {_ADVICE}")
        else:
            text = f"answered: {text}"
        return SkitterError(f"{self.name} {text}.")

    def listen(self, channel: str, on_message: Callable[[], None]) -> None:
        """Call back, on a thread of its own, for each message that is published to the channel."""

        def relay() -> None:
            while not self._is_closing:
                # A message that is missed costs only a moment, since the scheduler also polls.
                with contextlib.suppress(redis.RedisError, OSError):
                    connection.send_command("SUBSCRIBE", channel)
                    while not self._is_closing:
                        if connection.can_read(timeout=5.0):
                            connection.read_response()
                            on_message()
                connection.disconnect()
                time.sleep(0.0 if self._is_closing else 0.5)

        connection: Any = self._pool.make_connection()
        self._channel = channel
        self._listener = threading.Thread(target=relay, name="skitter-listener", daemon=True)
        self._listener.start()

    def stop_waiting(self) -> None:
        """From now on, fail at once if the server cannot be reached."""
        self._is_closing = True

    def close(self) -> None:
        self.stop_waiting()
        if self._listener:
            with contextlib.suppress(SkitterError):
                self.send("PUBLISH", self._channel, "")  # wakes the listener, so that it can leave
            self._listener.join(1.0)
        with self.lock:
            if self._socket_thread:
                with contextlib.suppress(RuntimeError):  # the interpreter is already ending
                    self._socket_thread.submit(self._connection.disconnect)
                self._socket_thread.shutdown()
            else:
                self._connection.disconnect()
