"""What we raise and warn with when the cause lies with the user's input or machine."""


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
