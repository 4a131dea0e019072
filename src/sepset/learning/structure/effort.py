"""A search's time limit, and its reports of progress."""

from time import monotonic

from sepset.core import options, progress


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self.to_be_used = seconds is not None
        """Whether a search that can always go on should take all the time."""
        self.cut_short = False
        """Whether it stopped something that had not finished."""
        self._end = monotonic() + (
            1e300 if seconds is None else options.amount(seconds, "time_limit")
        )

    @property
    def left(self) -> float:
        return self._end - monotonic()

    def passed(self, done: int) -> bool:
        progress.report(f"Searching for arcs: step {done:,}")
        self.cut_short |= self.left < 0
        return self.left < 0
