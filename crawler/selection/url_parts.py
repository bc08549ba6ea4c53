"""Takes a URL apart, so that URLs can be sorted into families."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

_YEAR, _MONTH = r"(?:19|20)\d\d", r"(?:1[0-2]|0?[1-9])"
_DATE = re.compile(
    rf"(?<![0-9a-z])(?:{_YEAR}(?:(?:[-/.]|%2f)(?:{_MONTH}|w\d\d)(?:(?:[-/.]|%2f)\d\d?)?"
    rf"|(?:0[1-9]|1[0-2])(?:[0-3]\d)?)|\d\d?[-.]\d\d?[-.]{_YEAR})(?![0-9a-su-z])"
    rf"|(?:(?<=year=)|(?<=[?&]y=)){_YEAR}\b",
    re.IGNORECASE,
)
_TOKEN = re.compile(r"(?=\D*\d)[0-9a-zA-Z]{16,}")  # the id of a visitor, or of a record
_RANDOM = re.compile(rf"[12]\d{{9}}(\d{{3}})?|{_TOKEN.pattern}")  # a Unix time, or a token
_PAGE_NAME = re.compile(r"p|pg|paged|start|skip|from|.*(page|offset)(_?(n|no|num|number))?", re.I)
_PAGE_IN_PATH = re.compile(r"/(?:page[-/]?|p-?)(\d{1,9})(?:/|\.html?)?$")
_WORD = re.compile(r"[^\W_]+")
_ACTION = re.compile(r"[A-Za-z_-]{1,20}")  # a value such as "edit"
_SORT_NAME = re.compile(r"sort|order|^dir(ection)?$", re.IGNORECASE)
_LANGUAGE_NAME = re.compile(r"lang(uage)?|locale|hl", re.IGNORECASE)
DATE = "DATE"


@dataclass(frozen=True, slots=True)
class UrlParts:
    """A URL without its scheme, in which each date has been replaced by DATE."""

    url: str
    path: str  # with the host
    query: list[tuple[str, str]]
    is_dated: bool

    @classmethod
    def of(cls, url: str) -> "UrlParts":
        """Split an http or https URL."""
        host, _, rest = url.partition("//")[2].partition("/")
        rest, dates = _DATE.subn(DATE, rest)
        path, _, query = rest.partition("?")
        pairs = [pair.partition("=") for pair in re.split("[&;]", query) if pair] if query else []
        return cls(url, f"{host}/{path}", [(name, value) for name, _, value in pairs], dates > 0)

    @property
    def shape(self) -> str:
        """The path with a * for each part that names one thing, as in "shop.example/tags/*"."""
        host, *segments = self.path.removesuffix("/").split("/")
        for index, segment in enumerate(segments):
            is_script = bool(self.query) and "." in segment
            if not (segment == DATE or is_script or (index == 0 and _ACTION.fullmatch(segment))):
                segments[index] = "*"
        return f"{host}/{'/'.join(segments)}"

    @property
    def names(self) -> set[str]:
        """The names in the query."""
        return {name for name, _ in self.query}

    @property
    def kind(self) -> tuple[str, frozenset[str]]:
        """The shape with the names, which pages of one template share."""
        return self.shape, frozenset(self.names)

    @property
    def page_number(self) -> int:
        """The page's number or offset in a list, or 0."""
        return self._without_page_number()[2]

    @property
    def has_token(self) -> bool:
        """Say whether a value in the query looks random."""
        return any(_TOKEN.fullmatch(value) for _, value in self.query)

    @property
    def repeats_a_folder(self) -> bool:
        """A wrong relative link makes such paths, as /docs/img/docs/."""
        folders = [name for name in self.path.split("/") if name.isalpha()]
        return len(set(folders)) < len(folders)

    def family(self, parent: "UrlParts", parent_words: set[str]) -> str:
        """Return the shape with the query's names, as in "wiki.example/doc/*?do=edit&rev=*".

        A word that the link brings stays, since "edit" and "view" lead to different kinds of page.
        If the link only adds to its parent's query, the parent's part becomes one "*".
        """
        inherited = parent.names if self.adds_to_the_query_of(parent) else set()
        pairs = set()
        for name, value in self.query:
            is_action = _ACTION.fullmatch(value) and not _SORT_NAME.search(name)
            if name in inherited or not value:
                pairs.add("*")
            elif is_action and not words_of(value) <= parent_words:
                pairs.add(f"{name}={value}")
            else:
                pairs.add(f"{name}=*")
        return f"{self.shape}?{'&'.join(sorted(pairs))}" if pairs else self.shape

    def values(self) -> list[tuple[str, str]]:
        """Return what may identify a page: each path segment and query value, with its place.

        A date or a random value is left out, as a site can make up any number of those.
        """
        host, first, *rest = self.path.split("/")
        values = [(host, first), *((f"{host}/{first}", segment) for segment in rest)]
        for name, value in self.query:
            if not _RANDOM.fullmatch(value or name):
                values.append((f"{host}?{name}", value) if value else (f"{host}?", name))
        # "red,large" only combines two values.
        return [
            (place, part)
            for place, value in values
            for part in re.split(r"[,+|]|%2C|%7C", value)
            if part and part != DATE
        ]

    def adds_to_the_query_of(self, parent: "UrlParts") -> bool:
        """Say whether this is the parent's URL with more parameters, as a filter or a sort is."""
        return self.path == parent.path and self.names > parent.names

    def narrows(self, parent: "UrlParts") -> bool:
        """Say whether this is the parent's URL with a longer query or a longer path."""
        is_below = self.path.startswith(parent.path.removesuffix("/") + "/")
        return (is_below and self.path != parent.path) or self.adds_to_the_query_of(parent)

    def translates(self, parent: "UrlParts") -> bool:
        """Say whether this is the parent's URL with another language in its query."""
        changes = set(self.query) ^ set(parent.query)
        only_language = all(_LANGUAGE_NAME.fullmatch(name) for name, _ in changes)
        return self.path == parent.path and bool(changes) and only_language

    def is_later_page_of(self, parent: "UrlParts") -> bool:
        """Say whether this is the same list as the parent, with a higher page number."""
        path, query, number = self._without_page_number()
        if not number:
            return False
        parent_path, parent_query, parent_number = parent._without_page_number()
        if path != parent_path or number <= parent_number:
            return False
        # A pager may spell out the default sort order. A filter's link may spell out page 1.
        return query == parent_query or (query > parent_query and number > 1)

    def _without_page_number(self) -> tuple[str, set[tuple[str, str]], int]:
        path, query, number = self.path, set(), 0
        if found := _PAGE_IN_PATH.search(path):
            path, number = path[: found.start()], int(found[1])
        for name, value in self.query:
            if value.isdecimal() and len(value) < 10 and _PAGE_NAME.fullmatch(name):
                number += int(value)
            else:
                query.add((name, value))
        return path.removesuffix("/"), query, number


def words_of(text: str) -> set[str]:
    """Return the words and numbers in a URL or a part of one, however often it was escaped."""
    if "%" in text:
        text = unquote(re.sub("%(?:25)+", "%", text))
    return set(_WORD.findall(text.lower()))
