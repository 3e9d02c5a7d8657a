"""Spreads calls over this computer's cores or a Dask cluster, and outlives the loss of a worker."""

from __future__ import annotations

import multiprocessing
import os
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from multiprocessing.connection import Connection
from pickle import PicklingError
from typing import TypeVar

from rngd_jit.errors import ToolError, UsageError

Item = TypeVar("Item")
Answer = TypeVar("Answer")

CONNECT_SECONDS = 10
WORKER_SECONDS = 60
"""How long a cluster may be without workers."""


def on_cores(
    function: Callable[[Item], Answer], items: Sequence[Item], jobs: int | None
) -> Generator[tuple[int, Answer | None], None, None]:
    """Each item's position and answer, as they finish. An item that kills its process has no answer."""
    import loky  # unlike multiprocessing, it can send a function that a notebook defined

    if jobs == 1:
        yield from enumerate(map(function, items))
        return
    count, left = min(jobs or loky.cpu_count(), len(items)), dict(enumerate(items))
    while left:
        lifeline, our_end = multiprocessing.Pipe(duplex=False)
        pool = loky.ProcessPoolExecutor(count, initializer=_end_with_parent, initargs=(lifeline,))
        try:
            if count > 1:
                futures = {pool.submit(function, item): at for at, item in left.items()}
                answers = ((futures[future], future.result()) for future in as_completed(futures))
            else:
                answers = ((at, pool.submit(function, left[at]).result()) for at in list(left))
            for at, answer in answers:
                del left[at]
                yield at, answer
        except BrokenProcessPool:
            # Only with one item in flight is it known which is to blame.
            if count == 1:
                del left[at := next(iter(left))]
                yield at, None
            count = 1
        except PicklingError as error:
            raise UsageError(
                "the function or a setting cannot be pickled, so it cannot go to another process; pass jobs=1"
            ) from error
        finally:
            pool.shutdown(kill_workers=True)
            lifeline.close()
            our_end.close()


def _end_with_parent(lifeline: Connection) -> None:
    """However the parent ends, the system closes its end of the pipe."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def on_cluster(
    function: Callable[[Item], Answer], items: Sequence[Item], address: str
) -> Generator[tuple[int, Answer | None], None, None]:
    """The same on Dask, which gives a lost worker's items to the others."""
    try:
        import distributed
    except ImportError:
        raise ToolError("a sweep on a cluster needs Dask: pip install 'rngd-jit[distributed]'") from None
    if not isinstance(address, str) or not address.strip():
        raise UsageError(f"a scheduler's address is like tcp://HOST:8786, not {address!r}")
    try:
        # First on its own, because a client with a malformed address hangs as it closes.
        distributed.comm.get_address_host_port(address)
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise UsageError(f"a scheduler's address is like tcp://HOST:8786, not {address!r}: {error}") from None
    except (OSError, RuntimeError, TypeError) as error:
        raise ToolError(f"no Dask scheduler answers at {address}: {error}") from None
    with client, client.as_current():
        left = {future: at for at, future in enumerate(client.map(function, items, pure=False))}
        while left:
            try:
                client.wait_for_workers(1, timeout=WORKER_SECONDS)
                for future in [future for future in left if future.done()] or _wait(list(left)):
                    try:
                        answer = future.result()
                    except distributed.KilledWorker:
                        answer = None
                    yield left.pop(future), answer
            except Exception as error:  # a worker may raise anything, and so may a scheduler that goes away
                raise ToolError(
                    f"the cluster at {address} failed with {len(left)} of {len(items)} points left "
                    f"({type(error).__name__}: {error}). It needs live workers with this version of rngd-jit"
                ) from error


def _wait(futures: list[Item]) -> list[Item]:
    """Those that finish within a second, after which the caller looks again at whether workers remain."""
    import distributed

    try:
        return list(distributed.wait(futures, timeout=1, return_when="FIRST_COMPLETED").done)
    except TimeoutError:
        return []
