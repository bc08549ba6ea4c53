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


class Terms(msgspec.Struct):
    """What a queue knows of its function. A publisher with only the name reads it from a note."""

    dedupe: bool
    # Each one's name, its kind, whether it has a default, and that default as JSON or "".
    parameters: list[tuple[str, int, bool, str]] | None = None
    # A key leaves out the values that equal a default, so that a new parameter changes no key.
    # Where a default has since been changed, this keeps the one that the keys go by.
    first_defaults: dict[str, str] = {}
    met_late: bool = False  # calls were keyed before the queue knew its function

    @classmethod
    def of(cls, function: Callable[..., Any], dedupe: bool) -> "Terms":
        with contextlib.suppress(ValueError):  # some built-in functions have no signature
            parameters = inspect.signature(function).parameters.values()
            described = [
                (p.name, int(p.kind), p.default is not p.empty, _as_json(p.default))
                for p in parameters
            ]
            return cls(dedupe, described)
        return cls(dedupe)

    @property
    def defaults(self) -> dict[str, str]:
        return {name: default for name, *_, default in self.parameters or ()}

    def after(self, old: "Terms") -> "Terms":
        """These terms, such that the keys that were made under the old ones mean the same."""
        first, now = old.defaults | old.first_defaults, self.defaults
        changed = {name: default for name, default in first.items() if now.get(name) != default}
        return Terms(self.dedupe, self.parameters, changed, old.met_late)


class Calls:
    def __init__(self, queue: str, terms: Terms) -> None:
        self.terms = terms
        self._queue = queue
        self._signature = None if terms.parameters is None else _signature(terms.parameters)
        self._fitting: set[tuple[Any, ...]] = set()  # shapes of call that are known to fit
        self._left_out = {k: v.encode() for k, v in (terms.defaults | terms.first_defaults).items()}
        self._changed_defaults = {
            name: msgspec.json.decode(default) if default else "(its default)"
            for name, _, has_default, default in terms.parameters or ()
            if has_default and name in terms.first_defaults
        }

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
        key = _digest(self._named(args, kwargs)) if self.terms.dedupe else ""
        return Job(self._queue, payload.decode(), key, priority, delay)

    def _named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments by name, less those that only repeat a first default."""
        if self._signature is None:
            return _as_written(args, kwargs)
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            hint = " To delay or hurry a task: .using(delay=, priority=).pub(...)"
            hint *= "delay" in kwargs or "priority" in kwargs
            raise TypeError(f"{self._queue}{self._signature}: {error}.{hint}") from None
        return {
            name: value
            for name, value in (self._changed_defaults | bound.arguments).items()
            if self._left_out[name] != _encode_sorted(value)
        }


def key_as_written(job: Job) -> str:
    """The key that the job would have been given before the queue knew its function."""
    return _digest(_as_written(*decode_call(job.payload)))


def _as_written(args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    return {**kwargs, "*": args} if args else kwargs


def _digest(arguments: dict[str, Any]) -> str:
    return hashlib.blake2b(_encode_sorted(arguments), digest_size=16).hexdigest()


def _signature(parameters: list[Any]) -> inspect.Signature:
    empty = inspect.Parameter.empty
    return inspect.Signature(
        [
            inspect.Parameter(
                name,
                kind,
                default=msgspec.json.decode(text) if text else _UNKNOWN if has else empty,
            )
            for name, kind, has, text in parameters
        ]
    )


def _as_json(value: Any) -> str:
    try:
        check_json(value, "")
    except TypeError:
        return ""
    return _encode_sorted(value).decode()
