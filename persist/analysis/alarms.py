"""Whether a run's figures have fallen too far below the crawl's norm.

The norm is the best that a good run has given, and not the last. Otherwise each small fall would
lower the bar for the next one.
"""

from dataclasses import dataclass, field

from persist.analysis.health import Health, ParserHealth, percent

TOLERANCE = 0.2  # the share by which a figure may fall
FEW = 3  # this many items may always be lost, as long as they are at most half


@dataclass
class Norm:
    """What one parser is expected to give."""

    pages: int = 0
    items: int = 0
    largest_page: int = 0
    filled: dict[str, int] = field(default_factory=dict)
    fill_rates: dict[str, float] = field(default_factory=dict)
    commonest: dict[str, int] = field(default_factory=dict)
    page_with_items: str = ""


def updated_norms(norms: dict[str, Norm], health: Health) -> dict[str, Norm]:
    """Return the norms that hold after a good run with these figures."""
    earlier = {_current_name(name, norms, health): norm for name, norm in norms.items()}
    result = {}
    for name, parser in health.parsers.items():
        if parser.is_on_error:
            continue
        old = earlier.get(name, Norm())
        best = old if old.items > parser.items else parser
        norm = result[name] = Norm(
            best.pages,
            best.items,
            best.largest_page,
            commonest=parser.commonest,
            page_with_items=parser.page_with_items,
        )
        for key, count in parser.filled.items():
            norm.filled[key] = max(count, old.filled.get(key, 0))
            norm.fill_rates[key] = max(parser.fill_rate(key), old.fill_rates.get(key, 0.0))
    return result


def find_falls(norms: dict[str, Norm], health: Health) -> list[str]:
    """Compare a run with norms that were made from the pages that it should have seen."""
    alarms = []
    for name, norm in norms.items():
        parser = health.parsers.get(_current_name(name, norms, health), ParserHealth())
        if norm.items and (not health.has_items or _has_lost_items(norm, parser)):
            example = parser.page_without_items or norm.page_with_items
            alarms.append(
                f"{name} gave {parser.items:,} items, down from {norm.items:,}. See {example}"
            )
        if not parser.items:
            continue
        for key in norm.filled:
            if _has_lost_values(norm, parser, key):
                alarms.append(_empty_field(name, norm, parser, key))
            elif _has_become_alike(norm, parser, key):
                alarms.append(
                    f"{name} gave the same {key!r} in {parser.commonest[key]:,} of "
                    f"{parser.items:,} items, where they used to differ. The site may be showing "
                    "one page in place of many."
                )
    return alarms


def find_sure_signs(before: Health, health: Health) -> list[str]:
    """Compare a run with an earlier one that crawled other pages.

    Counts cannot be compared then, so an alarm needs the loss of what nearly every page gave.
    """
    alarms = []
    norms = updated_norms({}, before)
    for name, norm in norms.items():
        if norm.items <= FEW:
            continue
        parser = health.parsers.get(_current_name(name, norms, health), ParserHealth())
        had_no_empty_page = not before.parsers[name].page_without_items
        if had_no_empty_page and parser.pages and parser.items <= parser.pages / 10:
            alarms.append(
                f"{name} gave {parser.items:,} items from {parser.pages:,} pages, where every "
                f"page used to give one. See {parser.page_without_items}"
            )
        usual = 0.9 if parser.items >= 10 else 1.0
        for key, rate in norm.fill_rates.items():
            could_fill = _could_fill(parser, key, before.parsers[name])
            if could_fill and rate >= usual and parser.fill_rate(key) <= 0.1:
                alarms.append(_empty_field(name, norm, parser, key))
    return alarms


def find_lost_session(before: Health, health: Health) -> list[str]:
    """Give an alarm if far fewer pages than before show that the crawl is logged in."""
    was = before.logged_in / max(before.pages, 1)
    now = health.logged_in / max(health.pages, 1)
    if was <= 0.5 or was - now <= TOLERANCE or health.logged_in >= before.logged_in:
        return []
    return [
        f"{health.logged_in:,} of {health.pages:,} pages offer a way to log out, where {was:.0%} "
        "did in the last good run. The session seems to have ended."
    ]


def _could_fill(parser: ParserHealth, key: str, before: ParserHealth) -> int:
    """Count the items that could have the field. A field of one dataclass is not in another."""
    return parser.could_fill(key) if key in before.declared else parser.items


def _allowance(total: float) -> float:
    return max(TOLERANCE * total, min(FEW, total / 2))


def _has_lost_items(norm: Norm, parser: ParserHealth) -> bool:
    allowance = _allowance(norm.items)
    if parser.pages < norm.pages:  # a small site may lose one page, with all that was on it
        allowance = max(allowance, min(norm.largest_page, max(norm.items / 2, FEW)))
    return norm.items - parser.items > allowance


def _has_lost_values(norm: Norm, parser: ParserHealth, key: str) -> bool:
    filled = parser.filled.get(key, 0)
    items = parser.could_fill(key) or parser.items
    if not filled:
        return norm.filled[key] > FEW or norm.fill_rates[key] * items > _allowance(items)
    # New items that lack the field are no loss, and neither are old ones that have left the site.
    missing = min(norm.fill_rates[key] * items, norm.filled[key]) - filled
    return missing > _allowance(items)


def _has_become_alike(norm: Norm, parser: ParserHealth, key: str) -> bool:
    before = norm.commonest.get(key, 0)
    did_differ = 0 < before <= max(1, norm.filled[key] / 10) and norm.filled[key] > FEW
    return did_differ and parser.commonest.get(key, 0) - before > max(TOLERANCE * parser.items, FEW)


def _empty_field(name: str, norm: Norm, parser: ParserHealth, key: str) -> str:
    if not (filled := parser.filled.get(key, 0)):
        return (
            f"{name} left {key!r} empty in all {parser.items:,} items; the last good "
            f"run filled it in {norm.filled[key]:,}. See {parser.page_with_items}"
        )
    return (
        f"{name} filled {key!r} in {percent(filled, parser.could_fill(key))} of its items, down "
        f"from {norm.fill_rates[key]:.0%}. See {parser.page_without.get(key, 'its pages')}"
    )


def _current_name(name: str, norms: dict[str, Norm], health: Health) -> str:
    """Return the parser's name in this run. A new one with the same fields counts as renamed."""
    if name in health.parsers:
        return name
    for other, parser in health.parsers.items():
        if other not in norms and parser.filled.keys() == norms[name].filled.keys():
            return other
    return name
