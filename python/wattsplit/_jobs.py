"""Waiting for work that runs on Rust's threads: progress, notes and Ctrl-C."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple, TypeVar

from ._native import Job
from ._options import as_keywords

T = TypeVar("T")
log = logging.getLogger("wattsplit")
_LOOK_SECONDS = 0.1
# What standard error raises when it is full or broken, closed, or None.
_STDERR_ERRORS = (OSError, ValueError, AttributeError)


class Progress(NamedTuple):
    """How training or splitting stands."""

    share: float
    """How much is done, from 0 to 1. An early stop can end training sooner."""
    step: int
    """The optimiser's steps."""
    accuracy: float | None
    """The best validation accuracy so far."""
    seconds: float
    """The time spent."""


OnProgress = Callable[[Progress], object]


def _is_stderr_interactive() -> bool:
    try:
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    except _STDERR_ERRORS:
        return False


def _write_stderr(text: str) -> None:
    """Drops `text` if standard error is unwritable, since an exception would discard the job's result."""
    with suppress(*_STDERR_ERRORS):
        sys.stderr.write(text)
        sys.stderr.flush()


def log_warning(message: str, *arguments: object) -> None:
    """Logs a warning. `logging` itself raises `ValueError` if standard error is closed."""
    with suppress(ValueError):
        log.warning(message, *arguments)


class _Display:
    """One line on standard error, redrawn in a terminal or a notebook and otherwise repeated."""

    def __init__(self, task: str) -> None:
        self.task, self.shown_at, self.width = task, 0.0, 0

    def __call__(self, progress: Progress) -> None:
        redraws = _is_stderr_interactive()
        if progress.share <= 0 or progress.seconds - self.shown_at < (0.5 if redraws else 15):
            return
        self.shown_at = progress.seconds
        left = timedelta(seconds=round(progress.seconds * (1 / progress.share - 1)))
        line = f"{self.task}: {progress.share:.0%}, up to {left} left"
        line += f", step {progress.step}" if progress.step else ""
        line += f", best validation accuracy {progress.accuracy:.1%}" if progress.accuracy else ""
        _write_stderr(line.ljust(self.width) + ("\r" if redraws else "\n"))
        self.width = len(line) if redraws else 0

    def clear(self) -> None:
        if self.width:
            _write_stderr(" " * self.width + "\r")


def result(job: Job[T], quiet: bool = False, task: str = "", progress: OnProgress | None = None) -> T:
    """Waits for a job and logs its notes. Any exception here, as from Ctrl-C, stops the job."""
    began, display = time.monotonic(), _Display(task)
    progress = progress or (display if task and not quiet else None)
    try:
        while (outcome := job.wait(_LOOK_SECONDS)) is None:
            if progress:
                progress(Progress(*job.standing(), time.monotonic() - began))
    finally:
        job.stop()
        display.clear()
    value, notes = outcome
    for note in [] if quiet else notes:
        log_warning("note: %s", as_keywords(note))
    return value
