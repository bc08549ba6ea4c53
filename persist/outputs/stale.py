"""Which of a database's rows a good run makes stale."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from persist.analysis.comparison import PageState, compare_pages
from persist.items import Item, identity_of, key_in
from persist.stores.store import Store

MAX_KINDS = 20  # of dict, among which an item may have moved


@dataclass
class Stale:
    """Tells a database which rows of earlier runs to delete.

    A row without a key is stale if its page is gone, or was parsed and no longer gives it. A row
    with a key is stale only if its item now has another identity.
    """

    store: Store
    baseline: Store | None  # None if the rows of pages that this run did not see must stay
    key: Sequence[str]
    types: list[str]  # of the items in this run and the last
    is_whole: bool  # the run saw every page of the crawl, so any other page is gone

    def pages_and_items(self) -> Iterator[tuple[str, list[Item]]]:
        """Yield the place of each earlier page that was seen or is gone, and its renamed items."""
        if self.baseline is None:
            return
        for page, state in compare_pages(self.baseline, self.store):
            if state is PageState.GONE:
                yield page.place, []
            elif state is PageState.SEEN:
                keyed = [item for item in page.items if item.identity]
                yield page.place, [item for item in keyed if self._is_renamed(item, self.baseline)]

    def _is_renamed(self, item: Item, baseline: Store) -> bool:
        """Say whether the item now has another identity. One that has left the site has not."""
        if self.store.seen([item.identity]):
            return False
        values = key_in(item.identity)
        if identity_of(item.fields(), item.type, self.key) != f"item {item.type} {values}":
            return True  # the site's key has changed
        kinds = [item.type, *(f"{item.type}#{n}" for n in range(1, MAX_KINDS))]
        others = self.store.seen([f"item {kind} {values}" for kind in kinds])
        return bool(others - baseline.seen(list(others)))
