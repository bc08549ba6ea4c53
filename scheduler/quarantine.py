"""Finds the job that kills its process, without blaming the jobs that ran beside it.

Every job that a dead node held has the crash counted against it. After two, a job runs alone,
so any further crash is its own.
"""

from model.job import Job, Outcome, State

SUSPECT = 2
PATIENCE = 10.0


class Quarantine:
    def __init__(self, retries: int) -> None:
        self.active = False  # claim nothing more until the suspect's outcome is stored
        self._suspect: Job | None = None
        self._since = 0.0
        self._allowed = max(retries, SUSPECT)

    def sort(self, jobs: list[Job], outbox: list[Outcome], now: float) -> list[Job]:
        """Return the jobs that may run now. Keep one suspect, and give the others back."""
        for job in jobs:
            if job.crashes > self._allowed:
                reason = f"its process died or hung {job.crashes} times"
                outbox.append(Outcome(job, State.FAILED, reason, is_gap=True, is_page=True))
            elif job.crashes >= SUSPECT and self.active:
                outbox.append(Outcome(job, State.RETURNED))
            elif job.crashes >= SUSPECT:
                self.active, self._suspect, self._since = True, job, now
        return [job for job in jobs if job.crashes < SUSPECT]

    def advance(self, held: int) -> Job | None:
        """Give up the suspect once it is the only job that this node holds."""
        if held == 1 and self._suspect:
            suspect, self._suspect = self._suspect, None
            return suspect
        self.active = self.active and held > 0
        return None

    def give_up(self, now: float) -> list[Outcome]:
        """A long job beside it must not keep the whole node idle, so the suspect is put off."""
        if self._suspect is None or now - self._since < PATIENCE:
            return []
        suspect, self._suspect, self.active = self._suspect, None, False
        return [Outcome(suspect, State.RETURNED, delay=3 * PATIENCE)]
