"""Reads a search into terms. Whatever is not clearly an operator is text, as it may be pasted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from model.errors import UsageError

MAX_TERMS = 300
MAX_NESTING = 10
_OPERATOR = r"!=|<>|<=|>=|==|[<>=]"
_QUOTED = r'"[^"]*"(?=[\s)]|$)'
_FIELD = re.compile(
    rf'(?P<name>"[^"]+"|[^\s":<>=!()]+)(?::(?!//) *|\s*(?={_OPERATOR}))(?P<operator>{_OPERATOR})? *'
)
_SAME_OPERATORS = {"==": "=", "<>": "!="}
_CURLY_QUOTES = str.maketrans("“”„\0", '""" ')


@dataclass(frozen=True)
class Term:
    """One condition, such as chess, "São Paulo", city:Paris or age:<30."""

    value: str
    field: str = ""  # as the items spell it; empty for any
    operator: str = ""
    is_quoted: bool = False
    is_negated: bool = False
    source: str = ""  # as it was typed
    unknown: str = ""  # what looked like a field's name, but is none, so that all of it is text


@dataclass(frozen=True)
class Group:
    """Conditions of which all must hold, or with `is_any` at least one."""

    members: tuple["Term | Group", ...]
    is_any: bool = False
    is_negated: bool = False

    def terms(self) -> list[Term]:
        """Return all the terms inside it, each negated if the groups around it make it so."""
        found = [t for m in self.members for t in (m.terms() if isinstance(m, Group) else [m])]
        return [replace(term, is_negated=term.is_negated != self.is_negated) for term in found]


def find_field(name: str, fields: Sequence[str]) -> str:
    """Return the field, or the parent of fields, that has this name in any letter case, or ""."""
    names = [*fields, *(each[:at] for each in fields for at, c in enumerate(each) if c == ".")]
    return name if name in names else next((n for n in names if n.lower() == name.lower()), "")


def parse(text: str, fields: Sequence[str]) -> Group:
    """Read a search over items that have these fields. OR binds tighter than a space does."""
    text = text.translate(_CURLY_QUOTES).encode(errors="replace").decode().strip()
    query = _Reader(text, fields).group(0)
    if text and not query.terms():
        raise UsageError(f"{text[:80]!r} has no letter or digit to search for.")
    if len(query.terms()) > MAX_TERMS:
        raise UsageError(f"A search takes {MAX_TERMS} terms at most.")
    return query


class _Reader:
    """Takes one piece after another off the front of a search."""

    def __init__(self, text: str, fields: Sequence[str]) -> None:
        self._rest = text
        self._fields = fields
        self._has_groups = re.search(r"\sOR\s|(^|\s)-\(", text) is not None

    def group(self, depth: int) -> Group:
        """Read up to the end, or to the bracket that closes this group."""
        members: list[Term | Group] = []
        while self._take(r"\s*") is not None and self._rest:
            if depth and self._take(r"\)"):
                break
            joint = self._take(r"(OR|AND)\s+(?=[^\s)])") if members else None
            if (member := self._member(depth)) is None:
                continue
            if joint and joint.startswith("OR"):
                last = members.pop()
                is_open = isinstance(last, Group) and last.is_any and not last.is_negated
                earlier = last.members if isinstance(last, Group) and is_open else (last,)
                member = Group((*earlier, member), is_any=True)
            members.append(member)
        return Group(tuple(members))

    def _member(self, depth: int) -> Term | Group | None:
        """Return None for a piece that is only punctuation."""
        before = self._rest
        is_negated = bool(self._take(r"-(?=[^\s\d.-])"))  # but not that of -5 or --verbose
        if self._has_groups and depth < MAX_NESTING and self._take(r"\("):
            group = self.group(depth + 1)
            return replace(group, is_negated=is_negated) if group.members else None
        term = self._term(depth)
        term = replace(term, is_negated=is_negated, source=before.removesuffix(self._rest).strip())
        if term.field and not term.value and not term.is_quoted:
            raise UsageError(f"{term.source} needs a value after it, as in city:Paris or age:<30")
        return term if term.field or any(map(str.isalnum, term.value)) else None

    def _term(self, depth: int) -> Term:
        found = _FIELD.match(self._rest)
        name = found["name"].strip('"') if found else ""
        if found and (field := find_field(name, self._fields)):
            self._rest = self._rest[found.end() :]
            operator = found["operator"] or ""
            term = self._value(depth)
            return replace(term, field=field, operator=_SAME_OPERATORS.get(operator, operator))
        if (
            found
            and (found["operator"] or not found[0].endswith(" "))
            and self._rest[found.end() :]
        ):
            self._rest = self._rest[found.end() :]
            return Term(f"{name} {self._value(depth).value}", unknown=name)
        return self._value(depth)

    def _value(self, depth: int) -> Term:
        if quoted := self._take(_QUOTED):
            return Term(quoted[1:-1].strip(), is_quoted=True)
        return Term(self._take(r"[^\s)]*" if depth else r"\S*") or "")

    def _take(self, pattern: str) -> str | None:
        found = re.match(pattern, self._rest)
        if found:
            self._rest = self._rest[found.end() :]
        return found[0] if found else None
