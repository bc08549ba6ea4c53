"""Turns a task call into a job: checks its arguments, encodes them, and makes its dedupe key."""

import contextlib
import hashlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from model.job import Job
from support.arguments import check_json

MAX_PAYLOAD = 16 * 1024 * 1024
_UNKNOWN = object()  # a default that JSON cannot hold
_encode = msgspec.json.Encoder().encode
decode_call = msgspec.json.Decoder(tuple[list[Any], dict[str, Any]]).decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode

Args = Sequence[Any]
# How a call is written: its number of positional arguments, and its keywords.
Shape = tuple[int, tuple[str, ...]]
# Where each parameter's value is in a call: at a position, under a keyword, or at several of them.
Layout = dict[str, int | str | tuple[int, ...] | dict[str, str]]


class FunctionSpec(msgspec.Struct):
    """What a queue knows of its function. A publisher that has only the queue's name reads it.

    It is stored as JSON in the queue's metadata, so its fields keep their names.
    """

    dedupe: bool
    # Each parameter's name, its kind, whether it has a default, and that default as JSON or "".
    parameters: list[tuple[str, int, bool, str]] | None = None
    # A key leaves out the values that equal a default, so that a new parameter changes no key.
    # Where a default has since been changed, this keeps the one that the keys were made with.
    first_defaults: dict[str, str] = {}
    met_late: bool = False  # calls were keyed before the queue knew its function

    @classmethod
    def of(cls, function: Callable[..., Any], dedupe: bool) -> "FunctionSpec":
        """Describe a function by its signature."""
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
        """Each parameter's default as JSON, or "" if it has none that JSON can hold."""
        return {name: default for name, *_, default in self.parameters or ()}

    def after(self, old: "FunctionSpec") -> "FunctionSpec":
        """Return this spec, adjusted so that keys made under the old one mean the same."""
        first = old.defaults | old.first_defaults
        now = self.defaults
        changed = {name: default for name, default in first.items() if now.get(name) != default}
        return FunctionSpec(self.dedupe, self.parameters, changed, old.met_late)

    def with_first_defaults(self) -> "FunctionSpec":
        """Return this spec with the defaults that the queue first knew."""
        if self.parameters is None:
            return FunctionSpec(self.dedupe).after(self)
        parameters = [
            (name, kind, has_default, self.first_defaults.get(name, default))
            for name, kind, has_default, default in self.parameters
        ]
        return FunctionSpec(self.dedupe, parameters).after(self)


class JobWithEarlyKeys(Job, frozen=True):
    """A job whose call may be stored already, under a key from before the function was known."""

    early_keys: tuple[str, ...] = ()


class CallEncoder:
    """Makes jobs of task calls, for one version of a function.

    A key is made from the arguments by name, so `f(1)` and `f(a=1)` are duplicates. A call that
    was published before the queue knew its function has an "early key", made from the call as
    written. `early_shapes` lists the ways in which those calls were written.
    """

    def __init__(self, queue: str, spec: FunctionSpec, early_shapes: Sequence[Shape] = ()) -> None:
        self.spec = spec
        self._queue = queue
        self._signature = None if spec.parameters is None else _signature(spec.parameters)
        self._layouts: dict[Shape, Layout] = {}  # of the shapes that are known to fit
        self._default_json = {
            k: v.encode() for k, v in (spec.defaults | spec.first_defaults).items()
        }
        self._first_values = {k: msgspec.json.decode(v) for k, v in self._default_json.items() if v}
        self._changed_defaults = {
            name: msgspec.json.decode(default) if default else "(its default)"
            for name, _, has_default, default in spec.parameters or ()
            if has_default and name in spec.first_defaults
        }
        self._early_shapes = [shape for shape in early_shapes if self.fits(shape)]
        self.has_early_keys = spec.met_late or bool(early_shapes)

    def job(self, args: Args, kwargs: dict[str, Any], delay: float, priority: int) -> Job:
        """Check a call, and return its job."""
        if args:
            check_json(args, "args")
        if kwargs:
            check_json(kwargs, "kwargs")
        payload = _encode((args, kwargs))
        if len(payload) > MAX_PAYLOAD:
            raise ValueError(f"a task's arguments may take {MAX_PAYLOAD:,} bytes of JSON at most")
        key = ""
        if not self.spec.dedupe:
            if (shape := (len(args), tuple(kwargs))) not in self._layouts:
                self._layout(shape)
        elif self.has_early_keys:
            return self.with_all_keys(payload.decode(), args, kwargs, delay, priority)
        else:
            key = self.key(args, kwargs)
        return Job(self._queue, payload.decode(), key, priority, delay)

    def with_all_keys(
        self, payload: str, args: Args, kwargs: dict[str, Any], delay: float, priority: int
    ) -> JobWithEarlyKeys:
        """Return the job of a call that is encoded already, with every key that it could have."""
        key, *early = self.all_keys(args, kwargs)
        return JobWithEarlyKeys(self._queue, payload, key, priority, delay, early_keys=tuple(early))

    def fits(self, shape: Shape) -> bool:
        """Say whether the function accepts a call that is written in this way."""
        try:
            self._layout(shape)
        except TypeError:
            return False
        return True

    def key(self, args: Args, kwargs: dict[str, Any]) -> str:
        """Return the call's dedupe key."""
        if self._signature is None:
            return key_as_written(args, kwargs)
        return _digest(self._named(args, kwargs))

    def all_keys(self, args: Args, kwargs: dict[str, Any]) -> list[str]:
        """Return the call's key, and then the early keys that it could have had."""
        named = self._named(args, kwargs)
        # Old releases did not record shapes, so without any the call's own shape is tried.
        shapes = self._early_shapes or [(len(args), tuple(kwargs))]
        keys = [_digest(named)]
        for shape in shapes:
            written = self._written_in(shape, named)
            if written is not None and (key := _digest(written)) not in keys:
                keys.append(key)
        return keys

    def _layout(self, shape: Shape) -> Layout:
        """Check a shape against the signature. Binding is slow, so the answer is kept."""
        if (layout := self._layouts.get(shape)) is not None:
            return layout
        count, keywords = shape
        layout = {}
        if self._signature is not None:
            try:
                layout = self._signature.bind(*range(count), **{k: k for k in keywords}).arguments
            except TypeError as error:
                message = f"{self._queue}{self._signature}: {error}."
                if "delay" in keywords or "priority" in keywords:
                    message += " To delay or hurry a task: .using(delay=, priority=).pub(...)"
                raise TypeError(message) from None
        if len(self._layouts) < 1000:
            self._layouts[shape] = layout
        return layout

    def _named(self, args: Args, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments by name, without those that only repeat a first default."""
        values = self._changed_defaults.copy()
        for name, place in self._layout((len(args), tuple(kwargs))).items():
            if isinstance(place, int):
                values[name] = args[place]
            elif isinstance(place, str):
                values[name] = kwargs[place]
            elif isinstance(place, tuple):
                values[name] = args[place[0] :]
            else:
                values[name] = {keyword: kwargs[keyword] for keyword in place}
        return {
            name: value
            for name, value in values.items()
            if not (default := self._default_json[name]) or default != _encode_sorted(value)
        }

    def _written_in(self, shape: Shape, named: dict[str, Any]) -> dict[str, Any] | None:
        """Reverse `_named`: return the call as written in a shape, or None if it cannot be."""
        layout = self._layout(shape)
        if not named.keys() <= layout.keys():
            return None
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        for name, place in layout.items():
            if name not in named and name not in self._first_values:
                return None
            value = named[name] if name in named else self._first_values[name]
            if isinstance(place, int):
                args.append(value)
            elif isinstance(place, str):
                kwargs[place] = value
            elif isinstance(place, tuple):
                args += value
            else:
                kwargs |= value
        return _as_written(args, kwargs)


def with_defaults(
    function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any], defaults: dict[str, str]
) -> tuple[list[Any], dict[str, Any]]:
    """Return the call, with these JSON values for the parameters that it leaves out."""
    parameters = list(inspect.signature(function).parameters.values())
    args = list(args)
    kwargs = dict(kwargs)
    for index, parameter in enumerate(parameters):
        if parameter.name not in defaults:
            continue
        value = msgspec.json.decode(defaults[parameter.name])
        if parameter.kind is parameter.POSITIONAL_ONLY:
            if index >= len(args) and parameters[len(args)].default is not parameter.empty:
                args += [skipped.default for skipped in parameters[len(args) : index]]
                args.append(value)
        elif parameter.kind is parameter.KEYWORD_ONLY or index >= len(args):
            kwargs.setdefault(parameter.name, value)
    return args, kwargs


def shape_of(args: Args, kwargs: dict[str, Any]) -> Shape:
    """Return how a call is written, whatever the order of its keywords."""
    return len(args), tuple(sorted(kwargs))


def key_as_written(args: Args, kwargs: dict[str, Any]) -> str:
    """Return the key that a call is given before the queue knows its function."""
    return _digest(_as_written(args, kwargs))


def _as_written(args: Args, kwargs: dict[str, Any]) -> dict[str, Any]:
    return {**kwargs, "*": args} if args else kwargs


def _digest(arguments: dict[str, Any]) -> str:
    return hashlib.blake2b(_encode_sorted(arguments), digest_size=16).hexdigest()


def _signature(parameters: list[Any]) -> inspect.Signature:
    result = []
    for name, kind, has_default, text in parameters:
        default: object = inspect.Parameter.empty
        if has_default:
            default = msgspec.json.decode(text) if text else _UNKNOWN
        result.append(inspect.Parameter(name, kind, default=default))
    return inspect.Signature(result)


def _as_json(value: Any) -> str:
    try:
        check_json(value, "")
    except TypeError:
        return ""
    return _encode_sorted(value).decode()
