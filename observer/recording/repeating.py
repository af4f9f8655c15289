"""A job that runs again and again, in the background."""

import threading
from collections.abc import Callable

from observer.errors import UserError, warn


class Repeating:
    """Runs a job, which returns the seconds until its next run, on a thread, whatever fails."""

    def __init__(self, job: Callable[[], float], on_failure: str, retry_after: float) -> None:
        self._job = job
        self._on_failure = on_failure
        self._retry_after = retry_after
        self._failing = False
        self._once_more = True
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def finish(self, within: float) -> None:
        """Run it one last time."""
        self._stop.set()
        self._thread.join(within)
        if self._thread.is_alive():
            warn(f"{self._on_failure}: gave up after {within:g} s.")

    def cancel(self, within: float) -> None:
        """Only wait a little for a run that has begun."""
        self._once_more = False
        self._stop.set()
        self._thread.join(within)

    def _run(self) -> None:
        while not self._stop.wait(self._attempt()):
            pass
        if self._once_more:
            self._attempt()

    def _attempt(self) -> float:
        try:
            pause = self._job()
        except Exception as error:
            expected = isinstance(error, UserError | OSError)
            problem = str(error) if expected else f"unexpected {type(error).__name__}"
            if not self._failing:
                warn(f"{self._on_failure}: {problem}")
            self._failing = True
            return self._retry_after
        self._failing = False
        return pause
