"""Running a job while the calling thread shows progress and stays open to Ctrl-C."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from threading import Event, Thread

from ._library import Job, ProgressFunction, c

Progress = bool | Callable[[int, int], object] | None

_POLL_SECONDS = 0.1


class _Bar:
    """One line, redrawn after a carriage return, which terminals and notebooks both honour."""

    WIDTH = 30

    def __init__(self) -> None:
        self.start = time.monotonic()
        self.is_drawn = False

    def __call__(self, done: int, total: int) -> None:
        fraction = done / total
        seconds = time.monotonic() - self.start
        filled = "#" * int(fraction * self.WIDTH)
        clock = (
            f"{seconds / fraction - seconds:.0f} s left" if 0 < fraction < 1 else f"{seconds:.1f} s"
        )
        sys.stdout.write(f"\r[{filled:{self.WIDTH}}] {fraction:4.0%}  {clock:14}")
        sys.stdout.flush()
        self.is_drawn = True


@contextlib.contextmanager
def _open_display(progress: Progress) -> Iterator[Callable[[int, int], object]]:
    if callable(progress):
        yield progress
    elif not progress:
        yield lambda done, total: None
    else:
        bar = _Bar()
        try:
            yield bar
        finally:
            if bar.is_drawn:
                print()


class _Run(Thread):
    """Python handles signals only between bytecodes, so the long C call gets its own thread."""

    def __init__(self, job: Job, call: Callable[[], int]) -> None:
        super().__init__(name="halotile")
        self.job, self.call = job, call
        self.counts = (0, 0)  # done and total
        self.status = 1  # HALOTILE_FAILED, unless the call returns
        self.finished = Event()
        self.callback = ProgressFunction(self._record_progress)
        c.halotile_on_progress(job.handle, self.callback, None)

    def _record_progress(self, _user: int | None, done: int, total: int) -> None:
        self.counts = (done, total)

    def run(self) -> None:
        try:
            self.status = self.call()
        finally:
            self.finished.set()

    def poll_progress(self, show: Callable[[int, int], object]) -> None:
        shown, is_finished = (0, 0), False
        while not is_finished:
            is_finished = self.finished.wait(_POLL_SECONDS)
            if self.counts != shown:
                shown = self.counts
                show(*shown)


def run(job: Job, call: Callable[[], int], progress: Progress) -> None:
    """Any exception in the calling thread stops the run, as a signal stops the command."""
    worker = _Run(job, call)
    with _open_display(progress) as show:
        try:
            worker.start()
            worker.poll_progress(show)
        except BaseException:
            c.halotile_cancel(job.handle)
            raise
        finally:
            if worker.is_alive():
                worker.join()
    job.check(worker.status)
