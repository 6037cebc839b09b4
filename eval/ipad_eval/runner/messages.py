"""Other people's error text, and how a process ended, in words that are safe to print."""

import re
import signal

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b]*(\a|\x1b\\)")


def without_controls(text: str) -> str:
    """Text less the codes that a terminal would obey. Lines and tabs stay."""
    text = _ESCAPE_SEQUENCE.sub("", text)
    return "".join(each if each.isprintable() or each in "\n\t" else " " for each in text)


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def ending(status: int) -> str:
    """What a process did, from its exit status, which is negative for a signal."""
    if status == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    if status < 0:
        return f"died ({signal.strsignal(-status)})"
    return f"exited with status {status}"
