"""Futures for the reads and writes that run in the background.

The engine's threads report which tasks have ended, and one Python thread settles their futures. It lives only
while there are any.
"""

from __future__ import annotations

import concurrent.futures
import itertools
import os
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any

from numpy.typing import NDArray

from zshard._native import Task, finished_tasks

# A write keeps a copy of its values. Past this total, submitting another waits for earlier ones.
_HELD_BYTES = 256 << 20
_IDLE_SECONDS = 0.05


class Future(concurrent.futures.Future[Any]):
    """A read or a write in the background. `cancel` succeeds only if that leaves nothing half done."""

    def __init__(self, task: Task, settler: _Settler) -> None:
        super().__init__()
        self._task = task
        self._settler = settler
        # Keeps a result from arriving between the two halves of a cancellation.
        self._ending = threading.RLock()

    def cancel(self) -> bool:
        with self._ending:
            return self.cancelled() or (self._task.cancel() and super().cancel())

    def running(self) -> bool:
        return not self.done() and self._task.is_running()

    def result(self, timeout: float | None = None) -> Any:
        return super().result(self._settler.prepare_wait(self, timeout))

    def exception(self, timeout: float | None = None) -> BaseException | None:
        return super().exception(self._settler.prepare_wait(self, timeout))

    def _settle(self) -> None:
        with self._ending:
            if not self.set_running_or_notify_cancel():
                return
        try:
            value = self._task.take()
        except BaseException as error:
            self.set_exception(error)
        else:
            self.set_result(value)


class _Settler:
    """The futures of one process that are not yet settled."""

    def __init__(self) -> None:
        self._lock = threading.Condition()
        self._numbers = itertools.count()
        self._futures: dict[int, Future] = {}
        self._ended: list[int] = []
        self._held_bytes = 0
        self._thread: threading.Thread | None = None
        self._is_exiting = False
        self._last_writes: set[Future] = set()

    def track(self, task: Task) -> Future:
        future, number = Future(task, self), next(self._numbers)
        with self._lock:
            if self._thread is None and not self._is_exiting:
                thread = threading.Thread(target=self._serve, name="zshard-futures", daemon=True)
                thread.start()
                self._thread = thread
            self._futures[number] = future
            self._held_bytes += task.held_bytes
            task.report_as(number)
        if self._is_exiting and self._thread is None:
            self._settle_until(future.done, None)
        return future

    def await_room(self) -> None:
        """Waits while the writes in flight hold too much for another to begin."""

        def has_room() -> bool:
            return self._held_bytes <= _HELD_BYTES

        if threading.current_thread() is self._thread:
            self._settle_until(has_room, None)
        with self._lock:
            self._lock.wait_for(has_room)

    def prepare_wait(self, future: Future, timeout: float | None) -> float | None:
        """How long the caller should still wait for `future`."""
        if self is not _settler and not future.done():
            raise RuntimeError("this read or write was submitted before the fork, and belongs to the parent")
        if threading.current_thread() is not self._thread:
            return timeout
        # A callback waits for another future, which no other thread would settle.
        self._settle_until(future.done, timeout)
        return 0

    def await_writes(self) -> None:
        """Waits for the writes that the program left behind. `finish` gives their errors."""
        with self._lock:
            writes = {future for future in self._futures.values() if future._task.is_write}
            self._last_writes |= writes
        concurrent.futures.wait(writes)

    def finish(self) -> list[BaseException]:
        """At exit: leaves no thread using the interpreter's memory, and gives the last writes' errors."""
        with self._lock:
            self._is_exiting = True
            reads = [future._task for future in self._futures.values() if not future._task.is_write]
            thread = self._thread
        for task in reads:
            task.stop()
        self.await_writes()
        if thread is not None:
            thread.join()
        writes, self._last_writes = self._last_writes, set()
        return [error for write in writes if not write.cancelled() and (error := write.exception())]

    def _serve(self) -> None:
        while True:
            is_idle = not self._settle_next()
            with self._lock:
                if not self._futures and (is_idle or self._is_exiting):
                    self._thread = None
                    return

    def _settle_until(self, is_done: Callable[[], bool], timeout: float | None) -> None:
        start = time.monotonic()
        while not is_done() and (timeout is None or time.monotonic() - start < timeout):
            self._settle_next()

    def _settle_next(self) -> bool:
        """Settles one future, unless none ends soon."""
        self._ended = self._ended or finished_tasks(_IDLE_SECONDS)[::-1]
        if not self._ended:
            return False
        with self._lock:
            future = self._futures.pop(self._ended.pop())
            self._held_bytes -= future._task.held_bytes
            self._lock.notify_all()
        future._settle()
        return True


_settler = _Settler()


def _start_afresh() -> None:
    global _settler
    _settler = _Settler()


def await_writes() -> None:
    _settler.await_writes()


def finish() -> list[BaseException]:
    return _settler.finish()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_start_afresh)


def own_copy(values: NDArray[Any]) -> NDArray[Any]:
    """A copy that the caller cannot change. An axis that was broadcast is copied once."""
    return values[(*(slice(None if stride else 1) for stride in values.strides), ...)].copy(order="K")


def submit_read(source: Any, selection: object, out: NDArray[Any] | None) -> Future:
    return _settler.track(source._start_read(selection, out))


def submit_write(array: Any, selection: object, value: object) -> Future:
    _settler.await_room()
    return _settler.track(array._start_write(selection, value))


async def read_async(source: Any, selection: object, out: NDArray[Any] | None = None) -> Any:
    return await _awaitable(submit_read(source, selection, out))


async def write_async(array: Any, selection: object, value: object) -> None:
    # It does not wait for room, which would block the loop: a caller that awaits each write holds only one.
    await _awaitable(_settler.track(array._start_write(selection, value)))


def _awaitable(future: Future) -> Awaitable[Any]:
    # It is slow to import, and the loop that runs the caller has done so.
    import asyncio

    return asyncio.wrap_future(future)
