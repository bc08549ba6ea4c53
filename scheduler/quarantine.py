"""Finds the job that kills its process, without blaming the jobs that ran beside it.

Every job that a dead node held has the crash counted against it. After two, a job runs alone,
so any further crash is its own.
"""

from model.job import Job, Outcome, State

SUSPECT = 2  # crashes
PATIENCE = 10.0  # seconds for which a suspect may keep the node from claiming other jobs


class Quarantine:
    """Holds one suspect job until the node has nothing else to run."""

    def __init__(self, retries: int) -> None:
        self.is_active = False  # the node claims nothing until the suspect's outcome is committed
        self._suspect: Job | None = None
        self._since = 0.0
        self._allowed = max(retries, SUSPECT)

    def admit(self, jobs: list[Job], now: float) -> tuple[list[Job], list[Outcome]]:
        """Keep one suspect. Return the jobs that may run now, and outcomes for the others."""
        outcomes = []
        for job in jobs:
            if job.crashes > self._allowed:
                reason = f"its process died or hung {job.crashes} times"
                outcomes.append(Outcome(job, State.FAILED, reason, is_gap=True, is_page=True))
            elif job.crashes >= SUSPECT and self.is_active:
                outcomes.append(Outcome(job, State.RETURNED))
            elif job.crashes >= SUSPECT:
                self.is_active = True
                self._suspect = job
                self._since = now
        return [job for job in jobs if job.crashes < SUSPECT], outcomes

    def release(self, held: int) -> Job | None:
        """Return the suspect once it is the only job that this node holds."""
        if held == 1 and self._suspect:
            suspect, self._suspect = self._suspect, None
            return suspect
        if not held:
            self.is_active = False
        return None

    def give_up(self, now: float) -> list[Outcome]:
        """Put the suspect off if it has waited too long, so that the node does not stand idle."""
        if self._suspect is None or now - self._since < PATIENCE:
            return []
        suspect, self._suspect = self._suspect, None
        self.is_active = False
        return [Outcome(suspect, State.RETURNED, delay=3 * PATIENCE)]
