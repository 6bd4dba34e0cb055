"""What a command does around its work: logging, warnings, signals, and one message for each expected failure."""

from __future__ import annotations

import logging
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from elpgv_dist.clusters.signals import Terminated, exit_on_termination
from elpgv_dist.errors import ConvergenceWarning, InputError, RunError

logger = logging.getLogger("elpgv_dist")


@contextmanager
def console() -> Iterator[None]:
    """Show the log, and end a run that fails or is stopped with one message and a truthful exit status."""
    try:
        with _log_shown(), exit_on_termination():
            yield
    except (KeyboardInterrupt, Terminated) as stop:
        number = signal.Signals(stop.code - 128) if isinstance(stop, Terminated) else signal.SIGINT
        with suppress(OSError):  # After a hang-up, the terminal has gone.
            click.echo(f"Stopped by {number.name}. Run the same command again to resume.", err=True)
        sys.exit(128 + number)
    except BrokenPipeError:
        raise
    except (InputError, RunError) as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        raise click.ClickException(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from None
    except MemoryError:
        raise click.ClickException("the machine ran out of memory; give fewer --workers or less --memory") from None


def _show_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
    """Log a Python warning. A fit puts its own doubts about convergence in the summary."""
    logger.warning("Warning: %s", message, extra={"in_summary": category is ConvergenceWarning})


@contextmanager
def _log_shown() -> Iterator[None]:
    handler = logging.StreamHandler()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
