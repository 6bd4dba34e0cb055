"""What a command does around its work: logging, warnings, signals, and one message for each expected failure."""

from __future__ import annotations

import logging
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import click

from elpgv_dist.errors import InputError, RunError

logger = logging.getLogger("elpgv_dist")


class _Stopped(KeyboardInterrupt):
    """A signal asked us to stop. It unwinds as Ctrl-C does, so that clusters close and drafts are removed."""


@contextmanager
def console() -> Iterator[None]:
    """Show the log, and end a run that fails or is stopped with one message and a truthful exit status."""
    try:
        with _log_shown(), _signals_raised():
            yield
    except KeyboardInterrupt as stop:
        number = stop.args[0] if isinstance(stop, _Stopped) else signal.SIGINT
        click.echo(f"Stopped by {signal.Signals(number).name}. Run the same command again to resume.", err=True)
        sys.exit(128 + number)
    except BrokenPipeError:
        raise
    except (InputError, RunError) as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        raise click.ClickException(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from None
    except MemoryError:
        raise click.ClickException("the machine ran out of memory; give fewer --workers or less --memory") from None


@contextmanager
def _log_shown() -> Iterator[None]:
    handler = logging.StreamHandler()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: logger.warning("Warning: %s", message)
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def _signals_raised() -> Iterator[None]:
    def stop(number: int, _frame: FrameType | None) -> None:
        raise _Stopped(number)

    # `nohup` ignores the hang-up, and must go on doing so.
    heeded = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
