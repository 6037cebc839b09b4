"""The error that users can cure."""


class InputError(ValueError):
    """Bad input or usage. The message names the file or item, the cause and, if known, the cure.

    The command line prints it without a traceback and exits with status 2.
    """


class RunStopped(OSError):
    """A run could not go on, as on a full disk. What it stored stays, and it can be resumed.

    The command line prints it without a traceback and exits with status 3.
    """


class PlannerError(Exception):
    """The planner raised an exception or returned no Plan. The cause is chained."""
