"""The elements that markup itself shows to be no content, so that no model need judge them."""

import re

from turbohtml import Element, Node

_NEVER_CONTENT = {"nav", "navigation", "search", "select", "menubar", "dialog", "alertdialog"}
# These are content inside an article, where they hold its title, its notes or its sources.
_PAGE_FRAME = {"header", "banner", "footer", "contentinfo", "aside", "complementary"}
_ARTICLE = "main, article, section, [role=main]"
_PERMALINK_SIGNS = " \t\n¶§#🔗\u200b\uf0c1"  # the last is Font Awesome's chain
# What the usual style sheets keep off the screen, and MediaWiki's "edit" links.
_OFF_SCREEN = (
    ".sr-only, .visually-hidden, .screen-reader-text, .mw-jump-link, .printfooter, .mw-editsection"
)
_LINE_NUMBER_CLASS = re.compile(r"line-?n|gutter|blob-num|\bln[t-]?\b")
_LINE_NUMBERS = re.compile(r"[\d\s]*")
_COPY_BUTTON_CLASS = re.compile(r"copy|clipboard", re.IGNORECASE)


def page_frame(root: Node) -> list[Element]:
    """Return the menus, dialogs, header, footer and sidebars that say what they are."""
    # A header may hold the title, and one whose end tag is missing holds the whole page.
    holds_content: set[Node] = set()
    for element in root.select("main, h1"):
        for ancestor in element.ancestors:
            if ancestor in holds_content:
                break
            holds_content.add(ancestor)
    frame = []
    for element in root.select("nav, search, select, dialog, header, footer, aside, [role]"):
        kind = "nav" if element.tag == "nav" else element.attr("role") or element.tag
        if kind in _NEVER_CONTENT:
            is_frame = not element.select_one("main, article")
        elif kind in _PAGE_FRAME:
            is_frame = element not in holds_content and not element.closest(_ARTICLE)
        else:
            continue
        if is_frame:
            frame.append(element)
    return frame


def decorations(root: Node) -> list[Element]:
    """Return the permalink signs and edit links of headings, and what is drawn around code."""
    found = []
    for link in root.select("a[href*='#']"):
        text = link.text
        if text and not text.strip(_PERMALINK_SIGNS):
            found.append(link)
    found += root.select(_OFF_SCREEN)
    if root.select_one("pre"):
        for element in root.select("td[class], pre [class*=l], pre .gutter"):
            is_named_so = _LINE_NUMBER_CLASS.search(element.attr("class") or "")
            if is_named_so and _LINE_NUMBERS.fullmatch(element.text):
                found.append(element)
        for button in root.select("button, clipboard-copy"):
            label = f"{button.tag} {button.attr('class')} {button.attr('aria-label')} {button.text}"
            if _COPY_BUTTON_CLASS.search(label) or button.closest("pre"):
                found.append(button)
    return found
