"""A call as a job: its arguments checked against the function's signature, and its dedupe key."""

import contextlib
import hashlib
import inspect
from collections.abc import Callable
from typing import Any

import msgspec

from model.arguments import check_json
from model.job import Job

MAX_PAYLOAD = 16 * 1024 * 1024
_UNKNOWN = object()  # a default that JSON cannot hold
_encode = msgspec.json.Encoder().encode
decode_call = msgspec.json.Decoder(tuple[list[Any], dict[str, Any]]).decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Calls:
    def __init__(self, queue: str, signature: inspect.Signature | None, dedupe: bool) -> None:
        self._queue = queue
        self._signature = signature
        self._dedupe = dedupe
        self._fitting: set[tuple[Any, ...]] = set()  # shapes of call that are known to fit

    def job(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], delay: float, priority: int
    ) -> Job:
        if args:
            check_json(args, "args")
        if kwargs:
            check_json(kwargs, "kwargs")
        payload = _encode((args, kwargs))
        if len(payload) > MAX_PAYLOAD:
            raise ValueError(f"a task's arguments may take {MAX_PAYLOAD:,} bytes of JSON at most")
        if (shape := (len(args), *kwargs)) not in self._fitting:
            self._named(args, kwargs)
            if len(self._fitting) < 1000:
                self._fitting.add(shape)
        key = ""
        if self._dedupe:
            key = hashlib.blake2b(
                _encode_sorted(self._named(args, kwargs)), digest_size=16
            ).hexdigest()
        return Job(self._queue, payload.decode(), key, priority, delay)

    def _named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments by name, less those that only repeat a default."""
        if self._signature is None:
            return {**kwargs, "*": args} if args else kwargs
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            hint = " To delay or hurry a task: .using(delay=, priority=).pub(...)"
            hint *= "delay" in kwargs or "priority" in kwargs
            raise TypeError(f"{self._queue}{self._signature}: {error}.{hint}") from None
        parameters = self._signature.parameters
        return {
            name: value
            for name, value in bound.arguments.items()
            if _as_json(parameters[name].default) != _encode_sorted(value)
        }

    # A publisher that has only the queue's name learns the rest from this note in the queue.

    def to_note(self) -> str:
        parameters = self._signature.parameters.values() if self._signature else ()
        described = [
            (p.name, int(p.kind), p.default is not p.empty, (_as_json(p.default) or b"").decode())
            for p in parameters
        ]
        return _encode({"dedupe": self._dedupe, "parameters": described}).decode()

    @classmethod
    def from_note(cls, queue: str, note: str, dedupe: bool | None) -> "Calls":
        stored, empty = msgspec.json.decode(note), inspect.Parameter.empty
        parameters = [
            inspect.Parameter(
                name,
                kind,
                default=msgspec.json.decode(default) if default else _UNKNOWN if has else empty,
            )
            for name, kind, has, default in stored["parameters"]
        ]
        return cls(
            queue, inspect.Signature(parameters), stored["dedupe"] if dedupe is None else dedupe
        )


def signature_of(function: Callable[..., Any]) -> inspect.Signature | None:
    with contextlib.suppress(ValueError):  # some built-in functions have none
        return inspect.signature(function)
    return None


def _as_json(value: Any) -> bytes | None:
    try:
        check_json(value, "")
    except TypeError:
        return None
    return _encode_sorted(value)
