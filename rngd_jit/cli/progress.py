"""Progress on standard error, so that standard output holds the results alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


class Steps:
    """Progress through named jobs: a bar on a terminal, and elsewhere a line for each job."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._console = Console(stderr=True, markup=False, highlight=False)
        self._bar = Progress(
            BarColumn(20),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            disable=not self._console.is_interactive,
        )
        self._task = self._bar.add_task("", total=len(names))

    def __enter__(self) -> Steps:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def __iter__(self) -> Iterator[Callable[[str], None]]:
        """For each job, a function that shows which step it has reached."""
        for done, name in enumerate(self._names):
            if self._bar.disable:
                note = "" if done else " (the first run also compiles the emulator)"
                self._console.print(f"[{done + 1}/{len(self._names)}] {name}{note}", soft_wrap=True)
            yield partial(self._show, done)

    def _show(self, done: int, step: str) -> None:
        self._bar.update(self._task, completed=done, description=f"{self._names[done]}: {step}")
