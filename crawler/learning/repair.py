"""Mends one parser's selectors. A change counts only if the parser then gives its old values."""

from dataclasses import dataclass, field

from crawler.learning import candidates
from crawler.learning.doubts import ENOUGH, TOLERATED, doubts_about_meaning
from crawler.learning.site_file import LINKS_TO, Use
from crawler.learning.trials import Agreement, Trials
from page.learning.fields import form_of
from page.learning.old_values import leaves_of, places_of
from page.learning.steps import Step

Selectors = dict[Use, Step]


@dataclass
class Repair:
    """What came of one parser's repair."""

    changes: dict[Use, str] = field(default_factory=dict)
    mended: dict[str, Agreement] = field(default_factory=dict)  # by field or type of link
    left: dict[str, str] = field(default_factory=dict)  # what is still broken, and why


def repair(trials: Trials, uses: list[Use]) -> Repair:
    """Find what is broken, try selectors for it, and keep those that there is no doubt about."""
    result = Repair()
    purposes = _purposes(trials, uses)
    broken = [purpose for purpose in purposes if _is_broken(trials, purpose, {})]
    _tie_loose_ends(uses, purposes, broken)
    options, chosen = _search(trials, uses, purposes, broken)
    while True:  # the parser may need one selector in order to give another's value
        doubts = {p: why for p in broken if (why := _doubt(trials, p, uses, options, chosen))}
        result.left = doubts | result.left
        needed = _needed(trials, [p for p in broken if p not in result.left], result.left, chosen)
        if needed == chosen:
            break
        chosen = needed
    if harmed := [p for p in purposes if p not in broken and _is_broken(trials, p, chosen)]:
        result.left = dict.fromkeys(broken, f"mending it would break {harmed[0]}") | result.left
        chosen = {}
    result.changes = _texts(chosen)
    if not any(trials.records(result.changes)):  # then a field with no selector is not at fault
        tied = {p: why for p, why in result.left.items() if any(_feeds(u, p, uses) for u in uses)}
        result.left = tied or result.left
    for purpose in broken:
        # A field may only have seemed broken, since another made the parser raise.
        if purpose not in result.left and any(_feeds(use, purpose, uses) for use in chosen):
            result.mended[purpose] = trials.agreement(purpose, result.changes)
    return result


def _purposes(trials: Trials, uses: list[Use]) -> list[str]:
    """Return the old items' fields, the links, and the fields that a list passed to its links."""
    own = [name for each in trials.witnesses for item in each.items for name in item]
    named = {purpose for use in uses for purpose in use.purposes}
    onward = [name for each in trials.witnesses for link in each.links for name in link]
    knows_its_links = any(name.startswith(LINKS_TO) for name in named)
    kept = [name for name in onward if name in named or (LINKS_TO in name and not knows_its_links)]
    return list(dict.fromkeys(own + kept))


def _tie_loose_ends(uses: list[Use], purposes: list[str], broken: list[str]) -> None:
    """The source does not always show what a selector is for, as when a pipeline renames a field.

    Such a selector is tried for each field that has none. One that only tests for an element, as
    in `if page.css("h1")`, goes with the selector that reads that element.
    """
    untied = {p for p in broken if not any(_feeds(use, p, uses) for use in uses)}
    for use in uses:
        if not any(_feeds(use, purpose, uses) for purpose in purposes):
            readers = [each for each in uses if each.text.startswith(f"{use.text}::")]
            use.purposes |= readers[0].purposes if readers else untied


def _texts(chosen: Selectors) -> dict[Use, str]:
    return {use: step.text for use, step in chosen.items() if step.text != use.text}


def _is_broken(trials: Trials, purpose: str, chosen: Selectors) -> bool:
    """A field that still gives values of its old form has only changed."""
    found = trials.agreement(purpose, _texts(chosen))
    if found.missing > 2 * TOLERATED * found.expected or found.former:
        return True
    if purpose.startswith(LINKS_TO) or found.agreeing >= ENOUGH * found.expected:
        return False
    new = [str(new) for _, new in found.others]
    has_old_form = all(form_of(str(old)) == form_of(str(new)) for old, new in found.others)
    is_one_text = len(set(new)) == 1 and len({str(old) for old, _ in found.others}) > 2
    has_moved = found.wrong >= ENOUGH * found.expected
    return not has_old_form or is_one_text or has_moved or set(new) == {"False"}


def _feeds(use: Use, purpose: str, uses: list[Use]) -> bool:
    inner = (each for each in uses if each.row is use)
    return purpose in use.purposes or any(_feeds(each, purpose, uses) for each in inner)


def _search(
    trials: Trials, uses: list[Use], all_purposes: list[str], broken: list[str]
) -> tuple[dict[Use, list[Step]], Selectors]:
    """Return each suspect selector's options, and the best of them."""
    options: dict[Use, list[Step]] = {}
    chosen: Selectors = {}

    def merit(selectors: Selectors) -> float:
        # Harm to a field that still works counts double.
        merits = {p: trials.agreement(p, _texts(selectors)).merit for p in all_purposes}
        return sum(each if p in broken else 2 * each for p, each in merits.items())

    for use in (use for use in uses if use.row is None):
        purposes = {purpose for purpose in broken if _feeds(use, purpose, uses)}
        if not purposes:
            continue
        inner = [each for each in uses if each.row is not None and _outermost(each) is use]
        rows = candidates.for_rows(use, purposes, trials.witnesses) if inner else []
        # Each choice of rows has its own options for the fields inside them.
        attempts = []
        for row in [Step(use.text, ""), *rows] if inner else [None]:
            found = {use: [row]} if row else {}
            for each in inner or [use]:
                so_far = chosen | {key: steps[0] for key, steps in found.items() if steps}
                found[each] = _options(trials, each, purposes, so_far)
            attempts.append(found)
        firsts = [{key: steps[0] for key, steps in found.items() if steps} for found in attempts]
        best = max(range(len(attempts)), key=lambda n: (merit(chosen | firsts[n]), len(firsts[n])))
        options |= attempts[best]
        chosen |= firsts[best]
    # Only now may the parser get through without raising, so each choice is looked at again.
    for use, steps in [*options.items()] * 2:
        scored = [(merit(chosen | {use: step}), step) for step in [Step(use.text, ""), *steps]]
        chosen[use] = max(
            scored, key=lambda pair: (pair[0], pair[1].text == use.text, -pair[1].cost)
        )[1]
    return options, {use: step for use, step in chosen.items() if step.text != use.text}


def _outermost(use: Use) -> Use:
    return _outermost(use.row) if use.row else use


def _options(trials: Trials, use: Use, purposes: set[str], chosen: Selectors) -> list[Step]:
    steps = []
    for purpose in sorted(use.purposes & purposes):
        if purpose.startswith(LINKS_TO) and use.row is None:
            steps += candidates.for_links(use, trials.witnesses, _missing(trials, purpose, chosen))
        else:
            rows = use.rows_around(_texts(chosen))
            steps += candidates.for_values(use, purpose, trials.witnesses, rows)
    return list({step.text: step for step in steps}.values())


def _missing(trials: Trials, purpose: str, chosen: Selectors) -> list[set[str]]:
    """Return the links that each page used to give, and no longer does."""
    return [
        {each[purpose] for each in witness.records_with(purpose)}
        - {each.get(purpose) for each in now}
        for witness, now in zip(trials.witnesses, trials.records(_texts(chosen)), strict=True)
    ]


def _doubt(
    trials: Trials, purpose: str, uses: list[Use], options: dict[Use, list[Step]], chosen: Selectors
) -> str:
    """Return why the choice for a field or type of link cannot be trusted, or ""."""
    found = trials.agreement(purpose, _texts(chosen))
    own = [use for use in chosen if purpose in use.purposes and all(u.row is not use for u in uses)]
    if 3 * found.given < found.before and found.agreeing >= ENOUGH * found.expected:
        return f"the best selector gives {found.given} where there were {found.before}"
    if not own and not _is_broken(trials, purpose, chosen):
        return ""
    if not any(trials.records(_texts(chosen))) and _are_present(trials, purpose):
        return "the parser raises or gives nothing, whichever selector is tried"
    if not any(_feeds(use, purpose, uses) for use in uses):
        return "no selector string in this file could be tied to it"
    if found.agreeing < ENOUGH * found.expected or not own:
        if _are_present(trials, purpose):
            return "its old values are on the pages, but no selector makes the parser give them"
        return "too few of its old values are still on their pages"
    if found.wrong > TOLERATED * found.expected:
        return "the best selector gives other values on pages that still have the old ones"
    if purpose.startswith(LINKS_TO):
        return (
            "no selector gives nearly all of those links"
            if _is_broken(trials, purpose, chosen)
            else ""
        )
    for use in own:
        for why in doubts_about_meaning(trials, purpose, use, uses, options[use], chosen):
            return why
    return ""


def _are_present(trials: Trials, purpose: str) -> bool:
    pairs = [(w.view, r[purpose]) for w in trials.witnesses for r in w.records_with(purpose)[:4]]
    present = sum(bool(places_of(view, leaves_of(value)[0])) for view, value in pairs)
    return present >= ENOUGH * len(pairs)


def _needed(
    trials: Trials, mended: list[str], left: dict[str, str], chosen: Selectors
) -> Selectors:
    """Drop each change that is for what must be left alone, or that makes no difference."""

    def merit(selectors: Selectors) -> float:
        return sum(trials.agreement(purpose, _texts(selectors)).merit for purpose in mended)

    def agreeing(purposes: set[str], selectors: Selectors) -> int:
        return sum(trials.agreement(purpose, _texts(selectors)).agreeing for purpose in purposes)

    needed = dict(chosen)
    for use in chosen:
        without = {each: step for each, step in needed.items() if each is not use}
        doubted = use.purposes & left.keys()
        is_doubted = doubted and (
            not use.purposes & set(mended) or agreeing(doubted, needed) > agreeing(doubted, without)
        )
        is_row = use.method == "each" or any(each.row is use for each in chosen)
        if (is_doubted and not is_row) or merit(without) >= merit(needed):
            needed = without
    return needed
