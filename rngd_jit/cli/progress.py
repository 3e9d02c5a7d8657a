"""Progress on standard error, so that standard output holds the results alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

LINES = 20
"""The most that a tally writes to a log."""


class _Bar:
    def __init__(self, total: int) -> None:
        self._total = total
        self._console = Console(stderr=True, markup=False, highlight=False)
        self._bar = Progress(
            BarColumn(20),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            disable=not self._console.is_interactive,
        )
        self._task = self._bar.add_task("", total=total)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()


class Tally(_Bar):
    """Progress through jobs that finish in any order: a bar on a terminal, and elsewhere a few lines."""

    _done = 0

    def finish(self, name: str) -> None:
        self._done += 1
        self._bar.update(self._task, completed=self._done, description=name)
        if self._bar.disable and self._done * LINES // self._total > (self._done - 1) * LINES // self._total:
            self._console.print(f"[{self._done}/{self._total}] {name}", soft_wrap=True, emoji=False)


class Steps(_Bar):
    """Progress through named jobs: a bar on a terminal, and elsewhere a line for each job."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(len(names))
        self._names = names

    def __iter__(self) -> Iterator[Callable[[str], None]]:
        """For each job, a function that shows which step it has reached."""
        for done, name in enumerate(self._names):
            if self._bar.disable:
                note = "" if done else " (the first run also compiles the emulator)"
                self._console.print(f"[{done + 1}/{len(self._names)}] {name}{note}", soft_wrap=True)
            yield partial(self._show, done)

    def _show(self, done: int, step: str) -> None:
        self._bar.update(self._task, completed=done, description=f"{self._names[done]}: {step}")
