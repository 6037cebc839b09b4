"""The command line within this process, which spares each call its imports."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest import mock

import pytest

from ipad_eval.cli import main


class _Terminal(io.StringIO):
    def isatty(self):
        return True


def ipad(*arguments, on_terminal=False):
    words, err = ["ipad", *map(str, arguments)], io.StringIO()
    out = _Terminal() if on_terminal else io.StringIO()
    with (
        mock.patch.object(sys, "argv", words),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    return CompletedProcess(words, ending.value.code or 0, out.getvalue(), err.getvalue())
