"""Stores what a program leaves behind at exit: queued writes, and the frames of unclosed appenders."""

import atexit
import contextlib
import threading
import weakref

from zshard import _futures
from zshard._native import Appender

_appenders: weakref.WeakSet[Appender] = weakref.WeakSet()


def watch(appender: Appender) -> None:
    """Flushes `appender` at exit. One that a daemon thread or a store object refers to is never dropped."""
    _appenders.add(appender)


def precede_imported_libraries() -> None:
    """Stores before the event loops end that a store object needs, and the queued writes before its pools do.

    The last hook runs first. Thread pools end by a kind of hook that precedes `atexit`.
    """
    atexit.register(_finish)
    # Refused if the pools have ended already.
    with contextlib.suppress(RuntimeError):
        threading._register_atexit(_futures.await_writes)  # type: ignore[attr-defined]


def _finish() -> None:
    errors = _futures.finish()
    # No sooner: until the other threads are joined, one of them may be in a call to an appender.
    for appender in list(_appenders):
        try:
            if appender._is_unclosed:
                appender.flush()
        except Exception as error:
            errors.append(error)
    if errors:
        raise RuntimeError(f"not all was stored at exit: {'; '.join(dict.fromkeys(map(repr, errors)))}")


atexit.register(_finish)
