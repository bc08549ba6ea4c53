"""Measures how much a page says that no earlier page of the crawl has said."""

import re
from dataclasses import dataclass

from crawler.selection.content import Content
from crawler.selection.seen import Seen

ENOUGH = 12  # a page with this score is fruitful. It is about one new sentence.
SOME = 4  # a page with less has no more than a new date or number
NEW_WORD = 5  # a new run of three words scores 1, and so does a line that has any
_WORD = re.compile(r"[^\W_]+")
_YEAR = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)")
_PADDING = re.compile("  +")
_LIST_NUMBER = re.compile(r"\s*\d+\. ")  # it changes with the order of the list


@dataclass(frozen=True)
class Novelty:
    """What is new about one page."""

    score: int = 0
    has_new_line: bool = False  # even if that line only repeats the page's URL, as "Page 7" does
    has_new_name: bool = False  # a new title or heading with no year in it, unlike a calendar's


class SeenText:
    """The lines, phrases and images that the crawl has met."""

    def __init__(self) -> None:
        self._lines = Seen()
        self._phrases = Seen()

    def measure(self, content: Content, url_words: set[str], *, reads_all: bool) -> Novelty:
        """Score the page, and remember it. Unless it `reads_all`, it stops at enough.

        Lines alone would not do, since "Open bugs, by date" is a new line with nothing new in it.
        The words of the page's URL do not count for the same reason.
        """
        # The cells of a table are padded to the widest in their column, which a filter changes.
        text = _PADDING.sub(" ", content.all_text)
        lines = self._lines.add_all([content.title, *text.splitlines()])
        images = self._lines.add_all([name.partition("?")[0] for name in content.media])
        score = ENOUGH * len(images)
        for line in lines:
            if score >= ENOUGH and not reads_all:
                break
            number = _LIST_NUMBER.match(line)
            found = _WORD.findall(line[number.end() if number else 0 :].lower())
            words = [word for word in found if word not in url_words]
            phrases = set(zip(words, words[1:], words[2:], strict=False)) or {tuple(words)}
            if new_phrases := self._phrases.add_all(phrases - {()}):
                score += 1 + len(new_phrases)
            score += NEW_WORD * len(self._phrases.add_all(filter(str.isalpha, set(words))))
        name = f"{content.title} {content.heading}"
        has_new_name = self._lines.add(("name", name)) and not _YEAR.search(name)
        return Novelty(score, bool(lines), has_new_name)
