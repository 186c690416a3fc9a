"""A pool on a Dask cluster. Each Dask thread drives one worker process, built on its machine."""

import functools
import logging
import pickle
import threading
import time
import uuid
import warnings
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import distributed

from ctfs_harness import __version__, interrupts
from ctfs_harness.crash.pool import TICK_SECONDS, Pool, Result, Task, attempt
from ctfs_harness.crash.worker import JobError, Worker
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.targets.crashable import Crashable

_CONNECT_SECONDS = 10
_NO_WORKERS_SECONDS = 60
_POLL_SECONDS = 1
_BATCHES_AHEAD = 4


@dataclass(frozen=True)
class _Order:
    """What a Dask worker needs, beside its tasks."""

    target: bytes
    """Compressed. It may hold a user's files, so it is sent once, and the batches refer to it."""
    digest: str
    surroundings: str
    version: str
    stop_event: str


def _hold(order: _Order) -> _Order:
    """As a task, so that the scheduler makes it again if the workers that have it are lost."""
    return order


@functools.lru_cache(maxsize=1)
def _unpacked(order: _Order) -> Crashable:
    host = f"the Dask worker {distributed.get_worker().address}"
    target: Crashable = pickle.loads(zlib.decompress(order.target))
    if (__version__, target.digest()) != (order.version, order.digest):
        raise CannotRunError(f"{host} has another ctfs-harness than this")
    if (theirs := target.surroundings()) != order.surroundings:
        raise CannotRunError(f"{host} has {theirs}, and this machine {order.surroundings}")
    return target


def _run_batch(
    order: _Order, work: Callable[[Worker, Task], Result], tasks: list[Task]
) -> list[Result | JobError]:
    host, target = distributed.get_worker(), _unpacked(order)
    event = distributed.Event(order.stop_event)
    asked = time.monotonic()

    def should_stop() -> bool:
        nonlocal asked
        if time.monotonic() - asked < _POLL_SECONDS:
            return False
        asked = time.monotonic()
        return bool(event.is_set())

    # Dask clears out the local directory of a worker that was killed.
    with closing(Worker(target.engine(), should_stop, host.local_directory)) as worker:
        return [attempt(work, worker, task) for task in tasks]


class _DaskPool:
    def __init__(self, client: distributed.Client, order: _Order) -> None:
        self._client = client
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._order = client.submit(_hold, order, pure=False)
        self._threads = 0
        self._counted = self._staffed = time.monotonic()
        self._count_threads()

    def map(
        self,
        work: Callable[[Worker, Task], Result],
        tasks: Iterable[Task],
        *,
        ahead: int,
        tick: Callable[[], None],
    ) -> Iterator[tuple[Task, Result | JobError]]:
        tasks = iter(tasks)
        window: deque[tuple[list[Task], distributed.Future[Any]]] = deque()
        size = 1
        while True:
            while len(window) < _BATCHES_AHEAD * max(self._threads, 1):
                if not (batch := list(islice(tasks, size))):
                    break
                future = self._client.submit(_run_batch, self._order, work, batch, pure=False)
                window.append((batch, future))
            if not window:
                return
            batch, future = window.popleft()
            yield from zip(batch, self._collect(future, len(batch), tick), strict=True)
            # Batches start small, so that a short campaign still spreads over the cluster.
            size = min(size + 1, max(ahead // _BATCHES_AHEAD, 1))

    def states_checked(self) -> int:
        return 0

    def outlook(self) -> None:
        return None

    def _collect(
        self, future: "distributed.Future[Any]", size: int, tick: Callable[[], None]
    ) -> list[Any]:
        # A time-out that strikes while Dask fetches a result breaks the fetch, so the short waits
        # are for the task's end alone.
        ended = threading.Event()
        future.add_done_callback(lambda _: ended.set())
        # The scheduler runs a lost worker's tasks again, until one has lost too many workers.
        while True:
            if time.monotonic() - self._counted > _POLL_SECONDS:
                self._count_threads()
            if not ended.wait(TICK_SECONDS):
                tick()
                continue
            try:
                return list(future.result(timeout=_NO_WORKERS_SECONDS))
            except distributed.TimeoutError:
                tick()
            except distributed.KilledWorker:
                return [JobError("every Dask worker that ran it was lost")] * size
            except distributed.CancelledError as error:
                raise CannotRunError("the Dask scheduler was lost") from error

    def _count_threads(self) -> None:
        try:
            self._threads = sum(self._client.nthreads().values())
        except (OSError, RuntimeError, AttributeError) as error:
            raise CannotRunError("the Dask scheduler was lost") from error
        self._counted = time.monotonic()
        if self._threads:
            self._staffed = self._counted
        elif self._counted - self._staffed > _NO_WORKERS_SECONDS:
            raise CannotRunError(f"the Dask scheduler had no worker for {_NO_WORKERS_SECONDS} s")


@contextmanager
def dask_pool(target: Crashable, address: str) -> Iterator[Pool]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise InputError(f"--scheduler {address}: {error}") from error
    except OSError as error:
        raise CannotRunError(f"no Dask scheduler answers at {address}") from error

    packed = zlib.compress(pickle.dumps(target))
    order = _Order(packed, target.digest(), target.surroundings(), __version__, uuid.uuid4().hex)
    try:
        yield _DaskPool(client, order)
    finally:
        with interrupts.deferred():
            # Dask cannot stop a task that has started, so the tasks watch this event.
            if client.status == "running":
                with suppress(OSError):
                    distributed.Event(order.stop_event, client).set()
            client.close()
