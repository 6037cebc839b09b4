"""The error that users can cure."""


class InputError(ValueError):
    """Bad input or usage. The message names the file or item, the cause and, if known, the cure.

    The command line prints it without a traceback and exits with status 2.
    """
