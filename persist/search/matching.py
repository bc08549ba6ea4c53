"""Turns a search's terms into tantivy's queries. The user's text only ever goes in as a value."""

import difflib
import re
from collections.abc import Iterable

from tantivy import FieldType, Index, Occur, Query

from model.errors import UsageError
from persist.search.index import (
    DATES,
    EXACT,
    FIGURES,
    HAS_ANY,
    HAS_DATE,
    HAS_NUMBER,
    HAS_TEXT,
    MAX_FIELDS,
    NUMBERS,
    OTHERS,
    TOKENIZER,
    WORDS,
)
from persist.search.query import Group, Term
from persist.search.values import dates_in, folded, read_value, spaced

NAMES = ("title", "name", "heading", "headline")  # a word in such a field counts for more
NAME_BOOST = 3.0


def words_in(text: str) -> list[str]:
    """Split a text into words as the index does."""
    return TOKENIZER.analyze(spaced(folded(text)))


def all_of(queries: Iterable[Query], but: Iterable[Query] = ()) -> Query:
    """Return the query for what matches all the `queries` and none of the others."""
    wanted = [(Occur.Must, each) for each in [*queries] or [Query.all_query()]]
    return Query.boolean_query([*wanted, *((Occur.MustNot, each) for each in but)])


def any_of(queries: Iterable[Query]) -> Query:
    """Return the query for what matches at least one."""
    return Query.boolean_query([(Occur.Should, each) for each in queries])


class Matcher:
    """Makes the queries for one index. `notes` gathers what the user should know about them."""

    def __init__(self, index: Index, fields: tuple[str, ...]) -> None:
        self.notes: dict[str, None] = {}
        self.searcher = index.searcher()
        self._schema = index.schema
        self._fields = fields

    def count(self, query: Query) -> int:
        """Return how many items match."""
        return int(self.searcher.search(query, 1).count)  # type: ignore[attr-defined]

    def having(self, n: int, exact: str) -> Query:
        """Return the query for the items whose field has this exact value, or kind of value."""
        return Query.term_query(self._schema, f"{EXACT}{n}", exact, "basic")

    def count_having(self, n: int, kind: str) -> int:
        """Return how many items have this kind of value in the field."""
        return self.searcher.doc_freq(f"{EXACT}{n}", kind)

    def query_for(self, member: Term | Group) -> Query:
        """Return the query for a search, or for a part of one."""
        if isinstance(member, Group):
            parts = map(self.query_for, member.members)
            query = any_of(parts) if member.is_any else all_of(parts)
        elif member.field:  # a filter has no say in the ranking
            query = Query.const_score_query(self._filter(member), 0.0)
        else:
            query = self._anywhere(member)
        return Query.const_score_query(all_of([], [query]), 0.0) if member.is_negated else query

    def no_such_field(self, name: str) -> str:
        """Return the message for a name that is no field's."""
        ending = [each for each in self._fields if each.lower().endswith(f".{name.lower()}")]
        close = ending or difflib.get_close_matches(name, self._fields, 1)
        if len(self._fields) >= MAX_FIELDS and not close:
            return f"{name!r} is not among the first {MAX_FIELDS} fields, which can be filtered."
        listed = f"The fields are: {', '.join(self._fields[:30])}."
        return f"No item has a field {name!r}. {f'Did you mean {close[0]}?' if close else listed}"

    def _anywhere(self, term: Term) -> Query:
        parts = [self._words(column, term) for column in (FIGURES, OTHERS)]
        value = read_value(term.value)
        for n, name in enumerate(self._fields):
            words = self._words(f"{WORDS}{n}", term)
            parts.append(Query.boost_query(words, NAME_BOOST) if name.lower() in NAMES else words)
            if value.number is not None and not term.is_quoted:  # 1299 finds "$1,299.00"
                parts.append(self.having(n, value.exact))
        query = any_of(parts)
        if term.unknown and not self.count(query):  # so it was not pasted from an item
            raise UsageError(self.no_such_field(term.unknown))
        return query

    def _words(self, column: str, term: Term) -> Query:
        words: list[str | tuple[int, str]] = [*words_in(term.value)]
        if not words:
            return Query.empty_query()
        if _is_prefix(term):  # a word has only letters and digits, so it is a pattern for itself
            if len(words) == 1:
                return Query.regex_query(self._schema, column, f"{words[0]}.*")
            return Query.regex_phrase_query(self._schema, column, [*words[:-1], f"{words[-1]}.*"])
        if len(words) == 1:
            return Query.term_query(self._schema, column, words[0], "freq")
        return Query.phrase_query(self._schema, column, words)

    def _filter(self, term: Term) -> Query:
        inside = f"{term.field}."
        fields = [n for n, f in enumerate(self._fields) if f == term.field or f.startswith(inside)]
        is_null = term.value in ("null", "None") and not term.is_quoted
        if is_null or not term.value:
            missing = all_of([], [self.having(n, HAS_ANY) for n in fields])
            return all_of([], [missing]) if term.operator == "!=" else missing
        if term.operator in ("=", "!="):
            equal = any_of(self._equal(n, term) for n in fields)
            return equal if term.operator == "=" else all_of([], [equal])
        if term.operator:
            is_lower, is_strict = term.operator[0] == ">", len(term.operator) == 1
            bounds = (term.value, None) if is_lower else (None, term.value)
            return self._between(fields, term, *bounds, is_strict=is_strict)
        if term.value == "*" and not term.is_quoted:
            return any_of(self.having(n, HAS_ANY) for n in fields)
        low, dots, high = term.value.partition("..")
        if dots and not term.is_quoted and _can_be_compared(low) and _can_be_compared(high):
            return self._between(fields, term, low, high, is_strict=False)
        if not words_in(term.value):
            raise UsageError(f"{term.source} has no letter or digit. For just that text, use :=")
        return any_of(query for n in fields for query in self._holding(n, term))

    def _holding(self, n: int, term: Term) -> Iterable[Query]:
        yield self._words(f"{WORDS}{n}", term)
        if not _is_prefix(term):
            yield self._equal(n, term)
        elif term.value[:-1].isdecimal():  # zip:750*
            yield Query.regex_query(self._schema, f"{EXACT}{n}", f"[#]?{term.value[:-1]}.*")

    def _equal(self, n: int, term: Term) -> Query:
        exact = self.having(n, read_value(term.value).exact)
        if dates := dates_in(term.value):
            return any_of([exact, self._range(f"{DATES}{n}", *dates)])
        return exact

    def _between(
        self, fields: list[int], term: Term, low: str | None, high: str | None, *, is_strict: bool
    ) -> Query:
        """Compare numbers with a number, and dates with a date. A year is both."""
        bounds = [each for each in (low, high) if each is not None]
        numbers = [read_value(each).number if each else None for each in (low, high)]
        first, last = (dates_in(each) if each else None for each in (low, high))
        kinds = [HAS_NUMBER] if sum(each is not None for each in numbers) == len(bounds) else []
        kinds += [HAS_DATE] if all(map(dates_in, bounds)) else []
        if not kinds:
            raise UsageError(f"{term.source} takes a number, or a date such as 2024-01-31.")
        self._check_kinds(fields, term, kinds)
        # After 2024 means after its last second.
        start = first and (first[1] + 1 if is_strict else first[0])
        end = last and (last[0] - 1 if is_strict else last[1])
        parts = []
        for n in fields:
            if HAS_NUMBER in kinds:
                parts.append(self._range(f"{NUMBERS}{n}", *numbers, is_strict=is_strict))
            if HAS_DATE in kinds:
                parts.append(self._range(f"{DATES}{n}", start, end))
        return any_of(parts)

    def _check_kinds(self, fields: list[int], term: Term, kinds: list[str]) -> None:
        """Values of another kind cannot be compared, and the user must know that they were not."""
        what = " or ".join(f"a {kind[1:]}" for kind in kinds)
        if not any(self.count_having(n, kind) for n in fields for kind in kinds):
            raise UsageError(f"No item's {term.field} is {what}, so {term.source} cannot hold.")
        others = {HAS_NUMBER, HAS_DATE, HAS_TEXT}.difference(kinds)
        if count := sum(self.count_having(n, kind) for n in fields for kind in others):
            items = f"{count:,} items" if count > 1 else "1 item"
            self.notes[f"In {items}, {term.field} is not {what}, and was not compared."] = None

    def _range(
        self, column: str, low: float | None, high: float | None, *, is_strict: bool = False
    ) -> Query:
        kind = FieldType.Float if column.startswith(NUMBERS) else FieldType.Integer
        includes = low is None or not is_strict, high is None or not is_strict
        return Query.range_query(self._schema, column, kind, low, high, *includes)


def _is_prefix(term: Term) -> bool:
    return re.search(r"\w\*$", term.value) is not None and not term.is_quoted


def _can_be_compared(text: str) -> bool:
    return bool(text) and (read_value(text).number is not None or dates_in(text) is not None)
