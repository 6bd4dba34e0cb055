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
    """A signal asked us to stop. Uncaught, it exits with the shell's status for that signal."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.signal = signal.Signals(number)


@contextmanager
def exit_on_termination() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into `Terminated`, so that clean-up runs. `nohup` and the user's handlers are respected.

    Further signals are ignored while that exception lives, as they would cut the clean-up short. If it dies inside
    the block, as one raised in a destructor does, its signal is repeated.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    watches: list[weakref.finalize[Any, Terminated]] = []

    def watched(stop: Terminated) -> Terminated:
        repeat = threading.Timer(REPEAT_SECONDS, _thread.interrupt_main, [stop.signal])
        watches.append(weakref.finalize(stop, repeat.start))
        return stop

    def leave(number: int, _frame: object) -> None:
        # Not through a variable: the traceback holds this frame, which would keep the exception alive.
        if not any(watch.alive for watch in watches):
            raise watched(Terminated(number))

    try:
        with ExitStack() as stack:
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, leave))
            yield
    finally:
        for watch in watches:
            watch.detach()
