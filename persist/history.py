"""The history of a crawl: which run is current, and which earlier runs were good."""

from dataclasses import dataclass, replace

MAX_SCOPES = 4  # a crawl keeps the last good run of this many scopes


@dataclass(frozen=True)
class GoodRun:
    """A run whose data can be trusted."""

    number: int
    scope: str = ""
    is_trial: bool = False
    is_partial: bool = False  # its limits left out pages that an earlier good run has
    is_limited: bool = False  # it skipped links by its depth, its filters or its page limit


@dataclass(frozen=True)
class Purpose:
    """What a command wants a run for. Each field is a digest."""

    target: str = ""  # the site and its start URLs
    scope: str = ""  # the target, with the limits on how much of it is crawled
    trial: str = ""  # the options that make it a trial; empty for a full crawl


@dataclass(frozen=True)
class History:
    """A crawl's runs. It is stored as JSON, so its fields keep their names."""

    current: int = 0
    state: str = "none"  # of the current run: unfinished, failed, finished or good
    previous: int = 0  # the last run before the current one that finished, good or not
    purpose: Purpose = Purpose()
    good: tuple[GoodRun, ...] = ()  # oldest first. The current run is among them once it is good.
    has_full_run: bool = False

    def next_run(self, purpose: Purpose) -> "History":
        """Return the history with a new run begun, without the runs that are no longer needed."""
        latest = {run.scope: run for run in self.good}
        recent = sorted(latest.values(), key=lambda run: run.number)[-MAX_SCOPES:]
        needed = [*recent, latest.get(purpose.scope), self._last_whole]
        good = tuple(run for run in self.good if run in needed)
        has_full_run = self.has_full_run or not purpose.trial
        number = self.current + 1
        return History(number, "unfinished", self.last_finished, purpose, good, has_full_run)

    def ended(
        self,
        state: str,
        *,
        is_partial: bool = False,
        is_limited: bool = False,
        is_stopped: bool = False,
    ) -> "History":
        """Return the history with the current run in this state."""
        if state != "good":
            return replace(self, state=state)
        is_trial = bool(self.purpose.trial)
        good = list(self._earlier)
        if not (is_partial or is_limited):
            # This run saw the whole site, so the earlier runs that had limits saw only a part.
            good = [replace(run, is_partial=run.is_partial or run.is_limited) for run in good]
        # A run that Stop ended early has a scope of its own, so it never displaces a whole one.
        scope = f"{self.purpose.scope} stopped" if is_stopped else self.purpose.scope
        good.append(GoodRun(self.current, scope, is_trial, is_partial, is_limited))
        return replace(self, state=state, good=tuple(good))

    @property
    def runs(self) -> set[int]:
        """The runs whose stores are kept."""
        return {self.current, self.previous, *(run.number for run in self.good)} - {0}

    @property
    def last_finished(self) -> int:
        """The last run that finished, good or not, or 0."""
        return self.current if self.state in ("finished", "good") else self.previous

    @property
    def baseline(self) -> GoodRun | None:
        """The earlier good run that the current one is compared with, to assess it."""
        return self._closest([r for r in self._earlier if self.purpose.trial or not r.is_trial])

    @property
    def last_good(self) -> int:
        """The run to fall back on: the last good one of this scope, or else the last whole one."""
        run = self._closest(self.good)
        if run is None:
            return 0
        if self.state != "good" and run.scope == self.purpose.scope:
            return run.number
        return (self._last_whole or run).number

    @property
    def compared_with(self) -> int:
        """The run that `diff` compares with the current one, or 0."""
        if baseline := self.baseline:
            return baseline.number
        return 0 if self._earlier else self.previous

    @property
    def _earlier(self) -> tuple[GoodRun, ...]:
        return tuple(run for run in self.good if run.number != self.current)

    @property
    def _last_whole(self) -> GoodRun | None:
        return next((run for run in reversed(self.good) if not run.is_partial), None)

    def _closest(self, runs: tuple[GoodRun, ...] | list[GoodRun]) -> GoodRun | None:
        def closeness(run: GoodRun) -> tuple[bool, bool, int]:
            return run.scope == self.purpose.scope, not run.is_partial, run.number

        return max(runs, key=closeness, default=None)
