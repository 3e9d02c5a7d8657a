"""Calls the program in this process."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest

from rngd_jit.cli import main

SAMPLES = Path(__file__).with_name("sample_kernels.py")
COPY = f"{SAMPLES}:copy"
CONTRACTION = "rngd_kernels.contraction:int8_contraction"


def call(*arguments):
    """The exit status, standard output and standard error."""
    out, err = io.StringIO(), io.StringIO()
    argv = mock.patch.object(sys, "argv", ["rngd-jit", *map(str, arguments)])
    with argv, redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stopped:
        main()
    return stopped.value.code, out.getvalue(), err.getvalue()


def report(*arguments):
    """What a command that succeeds prints, which is plain and fits."""
    status, out, err = call(*arguments)
    assert status == 0, err
    assert "\x1b" not in out + err
    assert "--json" in arguments or max(map(len, out.splitlines())) <= 100
    return out


def refusal(status, *arguments):
    found, out, err = call(*arguments)
    assert (found, out) == (status, ""), err
    return err
