"""What a page holds, in the forms by which it is compared with other pages."""

import re
from array import array
from collections.abc import Mapping
from dataclasses import dataclass

from turbohtml import Document

from page.page import Page
from support.identity import digest

FEW_WORDS = 30  # a text this short may be a notice that many different pages show
MAX_EXTRA = 0.1  # the share of a copy's words that its canonical page need not have
_MEDIA = ":is(img, video, audio, source, iframe, embed, frame)[src]"
_NO_DIGITS = str.maketrans("", "", "0123456789")
_CLOCK = re.compile(r"\d:\d\d:\d\d|\d ?(ms|s|secs?|(milli)?seconds)\b")


@dataclass(frozen=True)
class Fingerprint:
    """As little of a page as is needed to tell later whether another is a copy of it."""

    title: str
    heading: str
    values: str  # of its --field options
    lines: "array[int]"  # the hashes of the lines of its text, its remarks and its media's names


@dataclass(frozen=True)
class Content:
    """The text and media of one page."""

    document: Document
    title: str
    heading: str
    values: str  # of its --field options
    main_text: str  # the item's text, or "" if the item has none
    remarks: list[str]  # other lines that may tell it from a page with the same main text
    all_text: str
    media: list[str]  # the file names of its images and videos

    @classmethod
    def of(cls, page: Page, item: Mapping[str, object], *, has_fields: bool) -> "Content":
        """Describe an HTML page and the item that `parse_page` has made of it."""
        document = page.document
        title, heading = (document.select_one(name) for name in ("title", "h1"))
        sources = [str(element.attr("src")) for element in document.select(_MEDIA)]
        values = {name: item[name] for name in item if name not in ("url", "markdown")}
        main_text = "" if has_fields else str(item.get("text") or "")
        remarks = page.main_content().remarks() if main_text else []
        return cls(
            document,
            title.text.strip() if title else "",
            heading.text.strip() if heading else "",
            repr(values) if has_fields else "",
            main_text,
            [line for line in remarks if not _CLOCK.search(line)],
            document.to_text(),
            [source.rpartition("/")[2] for source in sources],
        )

    def page_numbers(self) -> set[str]:
        """Return the numbers that are all that a link says, as in a pager."""
        labels = [link.text.strip() for link in self.document.select("a")]
        return {label for label in labels if label.isdecimal() and len(label) < 5}

    def digest(self) -> str:
        """Return a hash that only pages with the same content share."""
        parts = [self.title, self.heading, self.values, self.main_text, *self.remarks, *self.media]
        if not _is_long(self.main_text):
            # The rest of the page must then be the same too, apart from a clock or a counter.
            parts.append(self.all_text.translate(_NO_DIGITS) if self.main_text else self.all_text)
        return digest("\0".join(parts).encode(errors="replace"))

    def fingerprint(self) -> Fingerprint:
        """Return what `is_copy_of` needs to know of this page."""
        return Fingerprint(self.title, self.heading, self.values, array("q", self._hashes()))

    def is_copy_of(self, other: Fingerprint, *, must_be_exact: bool) -> bool:
        """Say whether this page holds next to nothing that the other page lacks.

        A copy may add a notice or leave lines out. If it does both, it has a line in place of
        another, as products with one description have their own numbers.
        """
        if (self.heading, self.values) != (other.heading, other.values):
            return False
        known, own, lines = set(other.lines), self._hashes(), self._lines()
        if known == own:  # a print view may add a word to the title
            return set(self.title.split()) >= set(other.title.split())
        if must_be_exact or self.title != other.title or not (own < known or own > known):
            return False
        if not known.issuperset(map(hash, self.media)):
            return False
        extra = sum(len(line) for line in lines if hash(line) not in known)
        return extra <= MAX_EXTRA * sum(map(len, lines))

    def _hashes(self) -> set[int]:
        return {hash(line) for line in (*self._lines(), *self.remarks, *self.media) if line}

    def _lines(self) -> list[str]:
        return (self.main_text or self.all_text).splitlines()


def _is_long(text: str) -> bool:
    return len(text.split(maxsplit=FEW_WORDS)) > FEW_WORDS
