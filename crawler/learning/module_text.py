"""Writes the source of a site's file from what was learnt."""

import json
import keyword
import unicodedata

from crawler.learning.learn import Learnt
from page.learning.fields import Field

WIDTH = 100


def module_text(learnt: Learnt, settings: dict[str, object]) -> str:
    """Return a module with one function for each type of page."""
    start = learnt.start[0] if len(learnt.start) == 1 else learnt.start
    first = "parse_list" if learnt.item_links else "parse_item"
    functions = [_parse_list(learnt)] if learnt.item_links else []
    functions.append(_parse_rows(learnt) if learnt.rows else _parse_item(learnt))
    arguments = [_literal(start), first, *(f"{k}={_literal(v)}" for k, v in settings.items())]
    parts = ["from skitter import Page, ParseResult, Site", *functions]
    return "\n\n\n".join([*parts, _call("site = Site", arguments, "")]) + "\n"


def _parse_list(learnt: Learnt) -> str:
    lines = [f"requests = page.follow({_literal(learnt.item_links)}, parse_item)"]
    if learnt.next_link:
        lines.append(f"requests += page.follow({_literal(learnt.next_link)}, parse_list)")
    return _function(
        "parse_list", [*(f"    {line}" for line in lines), "    return ParseResult(requests)"]
    )


def _parse_item(learnt: Learnt) -> str:
    item = (
        "item" if any(each.name == "url" for each in learnt.fields) else '{"url": page.url, **item}'
    )
    call = _call("item = page.fields", _keywords(learnt.fields), "    ")
    return _function("parse_item", [call, f"    return ParseResult(items=[{item}])"])


def _parse_rows(learnt: Learnt) -> str:
    lines = [_call("items = page.each", [_literal(learnt.rows), *_keywords(learnt.fields)], "    ")]
    more = f"page.follow({_literal(learnt.next_link)}, parse_item), " if learnt.next_link else ""
    return _function("parse_item", [*lines, f"    return ParseResult({more}items=items)"])


def _function(name: str, lines: list[str]) -> str:
    return "\n".join([f"def {name}(page: Page) -> ParseResult:", *lines])


def _keywords(fields: list[Field]) -> list[str]:
    """A name such as "class" or "list price" cannot be a keyword, so it goes in a dict."""
    keywords = []
    for each in fields:
        selector = _literal([each.step.text] if each.is_list else each.step.text)
        if _can_be_a_keyword(each.name):
            keywords.append(f"{each.name}={selector}")
        else:
            keywords.append(f"**{{{_literal(each.name)}: {selector}}}")
    return keywords


def _can_be_a_keyword(name: str) -> bool:
    """Python rewrites some letters in a name, so that "nº" would come out as "no"."""
    is_reserved = keyword.iskeyword(name) or name == "__debug__"
    return name.isidentifier() and not is_reserved and unicodedata.is_normalized("NFKC", name)


def _call(head: str, arguments: list[str], indent: str) -> str:
    line = f"{indent}{head}({', '.join(arguments)})"
    if len(line) <= WIDTH:
        return line
    return "\n".join(
        [f"{indent}{head}(", *(f"{indent}    {each}," for each in arguments), f"{indent})"]
    )


def _literal(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return string_literal(value) if isinstance(value, str) else repr(value)


def string_literal(text: str) -> str:
    """Write a string as Python source, in double quotes unless it has some of its own."""
    return (
        repr(text)
        if '"' in text or not text.isprintable()
        else json.dumps(text, ensure_ascii=False)
    )
