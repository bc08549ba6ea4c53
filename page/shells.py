"""Recognises an application shell: a page that has next to nothing until its scripts have run."""

import re

from turbohtml import Document, Element, Node, Text

# The whole of a text that stands in for content. The browser's watcher.js is given it too, so it
# must mean the same in JavaScript.
PLACEHOLDER = (
    r"^(loading|fetching|please wait|one moment|wird geladen|laden|lädt|chargement|cargando|"
    r"carregando|caricamento|laddar|ładowanie|загрузка|正在加载|加载中|読み込み中|로딩 중)"
    r"(([ ,]+[^ .…]+){0,4} ?(\.{2,}|…)|,? please wait[.!]?|[.!])?$"
)
FEW_WORDS = 200  # a page that scripts have yet to fill shows no more than its menus
NEXT_TO_NOTHING = 10  # words
_PLACEHOLDER = re.compile(PLACEHOLDER, re.IGNORECASE)
_UNSEEN = ("head", "script", "style", "noscript", "template")
_FRAME = ("nav", "header", "footer", "aside")
_MOUNT_POINTS = (
    "#app, #root, #__next, #__nuxt, #___gatsby, #svelte, app-root, [ng-view], [data-reactroot]"
)
_CONTENT = "a[href], img, video, audio, iframe, frame, form"


def is_shell(document: Document) -> bool:
    """Say whether the page has scripts, and lacks the content that they seem to be for."""
    if document.select_one("script:not([type*=json])") is None:
        return False
    words, has_placeholder = _read(document)
    if words >= FEW_WORDS:
        return False
    if any(_is_empty(element) for element in document.select(_MOUNT_POINTS)):
        return True
    asks_for_scripts = any("javascript" in e.text.lower() for e in document.select("noscript"))
    own_words = _read(document, _UNSEEN + _FRAME)[0]
    if has_placeholder or asks_for_scripts:
        return own_words < NEXT_TO_NOTHING
    content = document.select(_CONTENT)
    if own_words or any(not _is_in_the_frame(element) for element in content):
        return False
    return not (words or content) or any(map(_is_empty, document.select("body > div[id], main")))


def has_content(document: Document) -> bool:
    """Say whether the page is worth reading as it is, even if its scripts would add to it."""
    return _read(document, _UNSEEN + _FRAME)[0] >= 5 * NEXT_TO_NOTHING


def is_placeholder(text: str) -> bool:
    """Say whether the text only stands in for content, as "Loading…" does."""
    return len(text) < 100 and _PLACEHOLDER.match(text) is not None


def _is_in_the_frame(element: Element) -> bool:
    return any(getattr(each, "tag", "") in _FRAME for each in element.ancestors)


def _is_empty(element: Element) -> bool:
    return not _read(element)[0] and element.select_one("a[href], form") is None


def _read(root: Node, left_out: tuple[str, ...] = _UNSEEN) -> tuple[int, bool]:
    """Count the words up to FEW_WORDS, less placeholders, and say whether there was one."""
    words, has_placeholder, pending = 0, False, [root]
    while pending and words < FEW_WORDS:
        node = pending.pop()
        if isinstance(node, Text):
            text = node.text.split()
            if 0 < len(text) < 8 and is_placeholder(" ".join(text)):
                has_placeholder = True
            else:
                words += len(text) if node.text.isascii() else max(len(text), _ideographs(text))
        elif getattr(node, "tag", "") not in left_out:
            pending += node.children
    return words, has_placeholder


def _ideographs(text: list[str]) -> int:
    """Chinese and Japanese have no spaces between their words."""
    return len(re.findall("[\u3040-\u9fff]", "".join(text))) // 2
