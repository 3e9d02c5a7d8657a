"""The `rngd_baseline` fixture and `pytest --rngd-update`.

Tests only report their figures. The one process that sees every report writes the file, so xdist's workers
never race.
"""

from __future__ import annotations

from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING

import pytest

from rngd_jit.testing import baseline, causes
from rngd_jit.testing.baseline import BaselineError, Entry, Provenance

if TYPE_CHECKING:
    from rngd_jit.timing import Timing

_PROPERTY = "rngd_baseline"


class _Ledger:
    """One session's view of the file."""

    def __init__(self, config: pytest.Config) -> None:
        self.path = config.rootpath / baseline.FILE_NAME
        self.updating: bool = config.getoption("rngd_update")
        self.updating_model: bool = config.getoption("rngd_update_model")
        self._reported: dict[str, dict[Entry, str]] = {}
        self._summary = ""

    @cached_property
    def entries(self) -> dict[str, Entry]:
        return baseline.read(self.path)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for key, value in report.user_properties:
            if key == _PROPERTY and isinstance(value, tuple):
                name, cycles, macs, *made = value
                self._reported.setdefault(name, {})[Entry(cycles, macs, Provenance(*made))] = report.nodeid

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._reported and not hasattr(session.config, "workerinput"):
            try:
                self._write()
            except (BaselineError, OSError) as error:
                self._summary = f"{self.path} was not updated: {error}"
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _write(self) -> None:
        for name, figures in self._reported.items():
            if len({entry.figures for entry in figures}) > 1:
                users = "; ".join(f"{test} has {entry}" for entry, test in sorted(figures.items()))
                raise BaselineError(f"the name {name!r} is used for different figures ({users})")
        entries = {name: min(figures) for name, figures in self._reported.items()}
        changed = {name: entry for name, entry in entries.items() if self.entries.get(name) != entry}
        if changed:
            baseline.update(self.path, changed)
        self._summary = f"{self.path}: {len(changed)} written, {len(entries) - len(changed)} unchanged"

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._summary:
            terminalreporter.write_line(self._summary)


_LEDGER = pytest.StashKey[_Ledger]()


class Baseline:
    """What the `rngd_baseline` fixture gives."""

    def __init__(self, ledger: _Ledger, test: pytest.Item) -> None:
        self._ledger, self._test = ledger, test

    def check(self, name: str, timing: Timing, rel: float = 0.0) -> None:
        """Fails if the cycles or the MACs are more than a share `rel` above or below the entry `name`."""
        from rngd_jit.testing.identity import provenance
        from rngd_jit.timing import Timing

        __tracebackhide__ = True
        if not isinstance(name, str) or not isinstance(timing, Timing):
            raise TypeError("check takes a name and a Timing: check('gemm', kernel.estimate())")
        if not isinstance(rel, Real) or not rel >= 0:
            raise ValueError(f"rel is a share of at least 0, such as 0.02 for 2%, not {rel!r}")
        if problem := self._problem(name, Entry(timing.cycles, timing.macs), provenance(timing), rel):
            pytest.fail(problem)

    def _problem(self, name: str, now: Entry, made: Provenance, rel: float) -> str | None:
        ledger = self._ledger
        try:
            before = ledger.entries.get(name)
        except BaselineError as error:
            return str(error)
        renewed = ledger.updating_model and before and causes.only_the_model_moved(before.provenance, made)
        if ledger.updating or renewed:
            self._test.user_properties.append((_PROPERTY, (name, *now.figures, *made)))
            return None
        if before is None:
            return f"{name!r} has no entry in {ledger.path}; pytest --rngd-update writes it as {now}"
        if all(abs(new - old) <= rel * old for new, old in zip(now.figures, before.figures, strict=True)):
            return None
        band = f" by more than {100 * rel:g}%" if rel else ""
        return (
            f"{name!r} has moved{band} from its entry in {ledger.path}\n"
            f"  before: {before}\n"
            f"  after:  {now} ({now.cycles / before.cycles - 1:+.2%} in cycles)\n"
            f"{causes.explanation(before.provenance, made)}"
        )


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("rngd-jit")
    group.addoption(
        "--rngd-update", action="store_true", help=f"write the checked figures to {baseline.FILE_NAME}"
    )
    group.addoption(
        "--rngd-update-model",
        action="store_true",
        help="write only those whose timing model has changed and whose kernel has not; check the others",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_LEDGER] = _Ledger(config)
    config.pluginmanager.register(config.stash[_LEDGER])


@pytest.fixture
def rngd_baseline(request: pytest.FixtureRequest) -> Baseline:
    """`rngd_baseline.check(name, timing, rel=0)` holds a kernel's cycles and MACs to `rngd_baseline.json`."""
    return Baseline(request.config.stash[_LEDGER], request.node)
