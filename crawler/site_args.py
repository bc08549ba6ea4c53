"""-a NAME=VALUE: keywords for the start parser, which also fill {NAME} in the start URLs."""

import contextlib
import copy
import difflib
import inspect
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from model.errors import UsageError
from model.request import Parser, Request
from model.settings import Settings
from model.site import Site
from page.generic import parse_page
from support.arguments import check_json

_PLACEHOLDER = re.compile(r"\{([^\W\d]\w*)\}")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class MissingArgError(UsageError):
    """The site cannot start without an arg that was not given."""


def with_site_args(site: Site, settings: Settings) -> tuple[Site, Settings]:
    """Return the two with the args in their place. Refuse an arg that is unknown or missing."""
    given = dict(sorted(settings.args.items()))  # their order must not make another job
    try:
        check_json(given, "args")
    except TypeError as error:
        raise UsageError(str(error)) from None
    starts = [*site.start, *settings.start]
    requests = [each for each in starts if isinstance(each, Request)]
    logins = [settings.login] if settings.login else []
    parsers = [site.parser, *(request.parser for request in requests + logins)]
    _check_names(given, [*starts, *logins], parsers)

    site = copy.copy(site)
    if len(requests) < len(starts) or settings.seeds or settings.sitemap:
        site.args = _whole_args(site.parser, site.args, given)
    site.start = [_start(each, site.parser, given) for each in site.start]
    typed = tuple(_filled(url, site.parser, given) for url in settings.start)
    login = _request(settings.login, given) if settings.login else None
    return site, replace(settings, start=typed, login=login)


def _start(start: str | Request, parser: Parser, given: Mapping[str, Any]) -> str | Request:
    return _request(start, given) if isinstance(start, Request) else _filled(start, parser, given)


def _request(start: Request, given: Mapping[str, Any]) -> Request:
    args = _whole_args(start.parser, start.args, given)
    return replace(start, url=_filled(start.url, start.parser, args | dict(given)), args=args)


def _parameters(parser: Parser) -> dict[str, inspect.Parameter]:
    """Return the parameters after the page. A bare URL's parser takes none from the user."""
    if parser is not parse_page:
        with contextlib.suppress(TypeError, ValueError):  # a later step says that it is no parser
            return dict(list(inspect.signature(parser).parameters.items())[1:])
    return {}


def _takes_any(parser: Parser) -> bool:
    return any(each.kind is each.VAR_KEYWORD for each in _parameters(parser).values())


def _check_names(
    given: Mapping[str, Any], starts: list[str | Request], parsers: list[Parser]
) -> None:
    if not given or any(map(_takes_any, parsers)):
        return
    urls = [each.url if isinstance(each, Request) else each for each in starts]
    known = [name for parser in parsers for name in _parameters(parser)]
    known += [name for url in urls for name in _PLACEHOLDER.findall(str(url))]
    for name in given.keys() - set(known):
        close = difflib.get_close_matches(name, known, 1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise UsageError(
            f"-a {name}: {_describe(parsers[0])} has no such parameter, and no start URL has "
            f"{{{name}}}.{hint}"
        )


def keywords_for(parser: Parser, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the given args that the parser takes."""
    parameters = _parameters(parser)
    keywords = dict(given) if _takes_any(parser) else {}
    for name in [name for name in parameters if name in given]:
        keywords[name] = _converted(name, given[name], parameters[name].annotation)
    return keywords


def _whole_args(parser: Parser, own: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    args = own | keywords_for(parser, given)
    if hasattr(parser, "__wrapped__"):  # its decorator may supply the rest
        return args
    for name, parameter in _parameters(parser).items():
        is_starred = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if parameter.default is parameter.empty and not (is_starred or name in args):
            raise MissingArgError(f"{_describe(parser)} needs {name}. Give it as -a {name}=VALUE.")
    return args


def _converted(name: str, value: Any, annotation: object) -> Any:
    """Text stays text, unless the parameter is declared to be a number or a boolean."""
    written = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    kind = re.sub(r"^(?:typing\.)?Optional\[(\w+)\]$", r"\1", written).removesuffix(" | None")
    if not isinstance(value, str) or kind not in ("int", "float", "bool"):
        return value
    try:
        if kind == "bool":
            return _BOOLEANS[value.lower()]
        number = int(value) if kind == "int" else float(value)
        check_json(number, name)
    except (KeyError, ValueError, TypeError):
        wanted = {"int": "a whole number", "float": "a number", "bool": "true or false"}[kind]
        raise UsageError(f"-a {name} must be {wanted}, not {value!r}") from None
    return number


def _filled(url: str, parser: Parser, given: Mapping[str, Any]) -> str:
    """Put each value in its place, escaped so that it cannot change the rest of the URL."""

    def value_for(found: re.Match[str]) -> str:
        name, before = found[1], url[: found.start()]
        parameter = _parameters(parser).get(name)
        if name in given:
            value = str(given[name])
        elif parameter and parameter.default not in (parameter.empty, None):
            value = str(parameter.default)
        elif "?" in before and not parameter:
            return found[0]  # a query may have braces of its own, as GraphQL's does
        else:
            raise MissingArgError(f"the start URL has {found[0]}. Give it as -a {name}=VALUE.")
        if "?" in before:
            return quote(value, safe="")
        is_in_path = "/" in before.rpartition("//")[2]
        return quote(value) if is_in_path else value

    return _PLACEHOLDER.sub(value_for, url) if isinstance(url, str) else url


def _describe(parser: Parser) -> str:
    code = getattr(inspect.unwrap(parser), "__code__", None)
    if parser is parse_page or code is None:
        return "the parser"
    return f"{code.co_name} ({Path(code.co_filename).name}:{code.co_firstlineno})"
