"""What a crawl learns as it goes, and must still know after a kill or on another node."""

import msgspec

from crawler.request.blocks import Blocks
from crawler.scope.scope import Scope
from crawler.user_errors import reason_of
from fetcher.policy.cookies import Cookies
from model.control import Stop
from model.job import Job
from model.metadata import LIMITS_CHANGED, STOP
from model.reasons import STOPPED
from persist.stores.store import Store


class StopPoint(msgspec.Struct):
    """Why the site's code raised Stop, and where its job stood in the queue."""

    reason: str
    host: str
    id: int
    priority: int


class SharedState:
    """The cookies, the hosts in scope, each host's probe, and whether the crawl was told to stop.

    Their changes go into the store as metadata, in the same transaction as the pages.
    """

    def __init__(self, store: Store, cookies: Cookies, scope: Scope, blocks: Blocks) -> None:
        self.stopped: StopPoint | None = None
        self.has_new_limits = False
        self._store = store
        self._cookies = cookies
        self._scope = scope
        self._blocks = blocks
        self._version = 0
        self.catch_up()

    def stop(self, job: Job, stop: Stop) -> str:
        """Note that this job has raised Stop, and return the reason to store for it."""
        reason = f"{STOPPED}: {reason_of(stop)}"
        self.stopped = self.stopped or StopPoint(
            reason, job.first_host or job.host, job.id, job.priority
        )
        return reason

    def skip_reason(self, job: Job) -> str:
        """Return why a Stop skips the job, or "".

        It skips only what has not begun. A job that was ahead of it in the queue has begun, even
        if a kill has since wiped out every sign of that.
        """
        stop = self.stopped
        if stop is None or job.attempts or job.crashes or job.first_host:
            return ""
        was_ahead = job.host == stop.host and job.id <= stop.id and job.priority >= stop.priority
        return "" if was_ahead else stop.reason

    def take_changes(self) -> dict[str, str]:
        """Return the metadata for the next commit."""
        changes = self._cookies.take_changes() | self._scope.take_changes()
        changes |= self._blocks.take_changes()
        if self.stopped:
            changes[STOP] = msgspec.json.encode(self.stopped).decode()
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
        if metadata.get(STOP):
            self.stopped = msgspec.json.decode(metadata[STOP], type=StopPoint)
