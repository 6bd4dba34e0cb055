"""What we raise and warn with when the cause lies with the user's input or machine."""


class InputError(ValueError):
    """Input or options that can't be used. The message names the file, the cause and the remedy."""


class RunError(RuntimeError):
    """The machine or the cluster stopped a run: a full disk, a rejected job, a folder that is in use."""


class ConvergenceWarning(UserWarning):
    """A fit ended before it was stable."""
