"""What we raise and warn with when the cause lies with the user's input or machine."""

import logging
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from zipfile import BadZipFile

_READ_ERRORS = (OSError, EOFError, LookupError, TypeError, ValueError, RuntimeError, BadZipFile, zlib.error)


class InputError(ValueError):
    """Input or options that can't be used. The message names the file, the cause and the remedy."""


class RunError(RuntimeError):
    """The machine or the cluster stopped a run: a full disk, a rejected job, a folder that is in use."""


class ConvergenceWarning(UserWarning):
    """A fit ended before it was stable."""


def quoted(text: object, width: int = 80) -> str:
    """A user's text as a message shows it: in quotes, on one line, and cut to `width` characters.

    >>> quoted("0,1,2," * 1000, 12)
    "'0,1,2,0,1,2,...'"
    """
    text = str(text)
    return repr(text if len(text) <= width else f"{text[:width]}...")


def check_count(option: str, count: object, least: int, most: float = float("inf")) -> None:
    """Raise `InputError` unless an option is a whole number within its limits."""
    if not isinstance(count, Integral) or int(count) < least:
        raise InputError(f"{option} must be a whole number of at least {least}, not {count!r}")
    if int(count) > most:
        raise InputError(f"{option} is {count:,}, which is past the limit of {most:,}; ask for fewer")


class _Recorder(logging.Handler):
    """Keeps each logged warning once, but not those of a run that another thread is driving."""

    def __init__(self, logger: logging.Logger) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        self._logger, self._thread = logger, threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        others = {each._thread for each in self._logger.handlers if isinstance(each, _Recorder)} - {self._thread}
        known = getattr(record, "in_summary", False) or record.getMessage() in self.messages
        if record.thread not in others and not known:
            self.messages.append(record.getMessage())


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """Yield a list that gathers the warnings which the package logs, for a run's summary."""
    logger = logging.getLogger("elpgv_dist")
    recorder = _Recorder(logger)
    # Python prints warnings by itself only while there is no handler at all.
    handlers = [recorder] if logger.hasHandlers() else [recorder, logging.StreamHandler()]
    for handler in handlers:
        handler.setLevel(logging.WARNING)
        logger.addHandler(handler)
    try:
        yield recorder.messages
    finally:
        for handler in handlers:
            logger.removeHandler(handler)


@contextmanager
def damage_reported(
    path: object, form: str, *errors: type[Exception], remedy: str = "copy or export it again"
) -> Iterator[None]:
    """Turn what is raised on a damaged file into an `InputError`. By default, that is what our own files give."""
    errors = errors or _READ_ERRORS
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{error.filename} can't be read; ask its owner for permission") from None
    except errors as error:
        raise InputError(
            f"{path} may be damaged or incomplete: it can't be read as {form} ({error!s:.200}). If so, {remedy}"
        ) from None


def check_version(path: object, found: int, known: int) -> None:
    """Refuse what was stored in a later version of its format."""
    if found > known:
        raise InputError(
            f"{path} has format version {found}, which is newer than this elpgv_dist can read (version {known}); "
            "upgrade elpgv_dist"
        )
