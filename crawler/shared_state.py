"""What a crawl learns as it goes, and must still know after a kill or on another node."""

from crawler.request.blocks import Blocks
from crawler.request.scope import Scope
from crawler.user_errors import reason_of
from fetcher.policy.cookies import Cookies
from model.control import Stop
from model.metadata import LIMITS_CHANGED, STOP_REASON
from model.reasons import STOPPED
from persist.stores.store import Store


class SharedState:
    """The cookies, the hosts in scope, each host's probe, and whether the crawl was told to stop.

    Their changes go into the store as metadata, in the same transaction as the pages.
    """

    def __init__(self, store: Store, cookies: Cookies, scope: Scope, blocks: Blocks) -> None:
        self.stop_reason = ""
        self.has_new_limits = False
        self._store = store
        self._cookies = cookies
        self._scope = scope
        self._blocks = blocks
        self._version = 0
        self.catch_up()

    def stop(self, stop: Stop) -> str:
        """Note that no more pages may be fetched, and return the reason to skip them with."""
        self.stop_reason = self.stop_reason or f"{STOPPED}: {reason_of(stop)}"
        return self.stop_reason

    def take_changes(self) -> dict[str, str]:
        """Return the metadata for the next commit."""
        changes = self._cookies.take_changes() | self._scope.take_changes()
        changes |= self._blocks.take_changes()
        if self.stop_reason:
            changes[STOP_REASON] = self.stop_reason
        return changes

    def catch_up_with_other_nodes(self) -> None:
        """Do what `catch_up` does, unless this process has the store to itself."""
        if self._store.shared:
            self.catch_up()

    def catch_up(self) -> None:
        """Take in what an earlier process or another node has stored."""
        self._version, metadata = self._store.metadata_since(self._version)
        self._cookies.restore(metadata)
        self._scope.restore(metadata)
        self.has_new_limits |= LIMITS_CHANGED in metadata
        if metadata.get(STOP_REASON):
            self.stop_reason = metadata[STOP_REASON]
