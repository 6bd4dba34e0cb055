"""Ending in good order when a batch scheduler or a closed terminal says so."""

from __future__ import annotations

import _thread
import signal
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

REPEAT_SECONDS = 0.1


class Terminated(SystemExit):
    """A signal asked us to stop. The `code` is the shell's status for that signal."""

    code: int


@contextmanager
def exit_on_termination() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into `Terminated`, so that clean-up runs. `nohup` and the user's handlers are respected.

    Further signals are ignored while that exception lives, as they would cut the clean-up short. If it dies inside
    the block, as one raised in a destructor does, it is raised again: soon after, or at the end of the block.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    watches: dict[int, weakref.finalize[Any, Terminated]] = {}

    def watched(number: int) -> Terminated:
        stop, repeat = Terminated(128 + number), threading.Timer(REPEAT_SECONDS, _thread.interrupt_main, [number])
        watches[number] = weakref.finalize(stop, repeat.start)
        return stop

    def leave(number: int, _frame: object) -> None:
        # Not through a variable: the traceback holds this frame, which would keep the exception alive.
        if not any(watch.alive for watch in watches.values()):
            raise watched(number)

    try:
        with ExitStack() as stack:
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, leave))
            yield
    finally:
        for watch in watches.values():
            watch.detach()
    if watches:
        raise Terminated(128 + next(iter(watches)))
