"""The signs that a new selector means something else, although it gives a field's old values."""

from collections import Counter
from collections.abc import Iterator, Mapping

from crawler.learning.candidates import matches_of, views_of
from crawler.learning.evidence import Witness
from crawler.learning.site_file import Use
from crawler.learning.trials import Agreement, Trials, comparable
from page.learning.fields import form_of
from page.learning.old_values import leaves_of
from page.learning.places import element_of
from page.learning.steps import Step

ENOUGH = 0.6  # of the old values must come back. The others may really have changed.
TOLERATED = 0.1  # of the values may be wrong, or be missing with no cause for repair


def doubts_about_meaning(
    trials: Trials,
    purpose: str,
    use: Use,
    uses: list[Use],
    rivals: list[Step],
    chosen: Mapping[Use, Step],
) -> Iterator[str]:
    """Yield each reason not to trust the selector that was chosen in place of `use`."""
    step, texts = chosen[use], {each: step.text for each, step in chosen.items()}
    found = trials.agreement(purpose, texts)
    is_furniture = "page furniture" in step.traits
    is_named = "named like the field" in step.traits or "h1" in step.traits
    is_telling = is_named or all(_stands_once(each, purpose) for each in trials.witnesses)
    if len(found.agreed) < 2 and (not is_telling or is_furniture):
        yield f"{step.text} gives it, but it has had only one value, so that may be chance"
    if _misses_rare_values(trials, purpose, found):
        yield f"{step.text} gives its usual value but not the others, so that may be chance"
    if is_furniture and found.agreeing < found.expected:
        yield f"{step.text} fits only some pages, and lies in a menu or a box about other things"
    if "cut at a space" in step.traits and not any(map(form_of, found.agreed)):
        yield "it is now only some words of a longer text, with nothing to mark where they end"
    if _still_gives_figures(trials, purpose):
        yield f"it gives other figures now, while {step.text} has the old ones. Either may be right"
    if owner := _other_reader(trials, purpose, use, uses, texts):
        yield f"{step.text} fits, but is the very element that {owner} is read from"
    for rival in rivals:
        other = trials.agreement(purpose, texts | {use: rival.text})
        fits = other.agreeing >= other.expected / 2 and not _misses_rare_values(
            trials, purpose, other
        )
        if fits and _other_figures(other) - other.former > len(found.others):
            yield f"{step.text} and {rival.text} both fit most pages, and differ on the others"


def _stands_once(witness: Witness, purpose: str) -> bool:
    """Say whether the old value is long enough to mean something, and is on the page just once."""
    values = [str(leaves_of(record[purpose])[0]) for record in witness.records_with(purpose)[:1]]
    return all(len(value) > 5 and witness.view.count(value) == 1 for value in values)


def _misses_rare_values(trials: Trials, purpose: str, found: Agreement) -> bool:
    """Any "In stock" on the page agrees with most old values, so only the others are evidence."""
    old = Counter(comparable(r[purpose]) for w in trials.witnesses for r in w.records_with(purpose))
    [(usual, count)] = old.most_common(1)
    rare_ones_back = found.agreeing - found.agreed[usual]
    return 2 * count >= old.total() and rare_ones_back < ENOUGH * (old.total() - count)


def _other_figures(found: Agreement) -> int:
    return sum(form_of(str(old)) == form_of(str(new)) != "" for old, new in found.others)


def _still_gives_figures(trials: Trials, purpose: str) -> bool:
    """All prices may have changed. That is ruled out if the old selectors now mix two fields up."""
    found = trials.agreement(purpose, {})
    if found.former or _other_figures(found) < ENOUGH * found.expected:
        return False
    mixed_up = 0
    for witness, records in zip(trials.witnesses, trials.records({}), strict=True):
        for old, new in zip(witness.items, records, strict=False):
            mixed_up += any(
                old[name] == new.get(purpose) or new.get(name) == old.get(purpose)
                for name in old.keys() - {purpose}
            )
    return mixed_up < ENOUGH * found.expected


def _other_reader(
    trials: Trials, purpose: str, use: Use, uses: list[Use], texts: Mapping[Use, str]
) -> str:
    """Return a field that had another selector, and has as good a claim to the same elements."""
    records = [record for each in trials.records(texts) for record in each if purpose in record]
    own, elements = trials.agreement(purpose, texts), _elements(trials, use, texts)
    for other in uses:
        if other.text == use.text or other.row is not use.row:
            continue
        for name in sorted(other.purposes - use.purposes):
            if (
                all(record.get(name) == record[purpose] for record in records)
                and trials.agreement(name, texts).agreeing >= own.agreeing
                and _elements(trials, other, texts) == elements
            ):
                return name
    return ""


def _elements(trials: Trials, use: Use, texts: Mapping[Use, str]) -> list[object]:
    """Return the element that a selector finds first on each page, or in each row."""
    views = [view for w in trials.witnesses for view in views_of(w.view, use.rows_around(texts))]
    selector = texts.get(use, use.text)
    return [element_of(match.node) for view in views for match in matches_of(view, selector)[:1]]
