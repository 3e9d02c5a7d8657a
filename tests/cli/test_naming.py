import subprocess
import sys

import pytest

import rngd_jit
from rngd_jit import bf16, i8
from rngd_jit.tools.loading import load_kernel, parse_grid
from tests.cli.calling import COPY, SAMPLES, refusal, report


def test_settings_are_literals_dtypes_or_words():
    grid = parse_grid(["a=1,-2.5,None", "b=(2, i8),bf16", "c=false,True,fast,'x,y=z'"])
    assert grid == {"a": [1, -2.5, None], "b": [(2, i8), bf16], "c": [False, True, "fast", "x,y=z"]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py:copy"], "there is no file 'absent.py'"),
        (["absent.module:copy"], "there is no module 'absent.module'"),
        ([f"{SAMPLES}:cpy"], "(did you mean 'copy'?). Its kernels and functions are: shift, lookup, unset"),
        ([SAMPLES], "name a kernel"),
        ([f"{SAMPLES}:NUMBER"], "of type int"),
        ([f"{SAMPLES}:share"], "needs --set parts=VALUE"),
        ([f"{SAMPLES}:shift", "--set", "k=1"], "shift is a kernel"),
        ([COPY, "--set", "time=2"], "It takes dtype, times, label"),
        ([COPY, "--set", "times"], "NAME=VALUE"),
        ([COPY, "--set", "times=1,2"], "only sweep"),
        ([COPY, "--set", "times=len('a')"], "a Python literal"),
        ([COPY, "--set", "times=1", "--set", "times=2"], "twice"),
    ],
)
def test_wrong_usage(arguments, message):
    assert message in refusal(2, "run", *arguments)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\nimport absent_module", "ModuleNotFoundError"),
        ("\ndef f(:", "SyntaxError"),
        ("\nraise SystemExit(0)", "SystemExit"),
        ("import json\ndef f(): json.loads('{')", "JSONDecodeError"),
        ("from rngd_jit import device\nf = device()(lambda ctx: 1 / 0)", "ZeroDivisionError"),
    ],
)
def test_a_users_exception_is_reported_at_their_line(tmp_path, source, message):
    (tmp_path / "mine.py").write_text(source)
    err = refusal(1, "check", tmp_path / "mine.py:f")
    assert f"mine.py:2: {message}" in err
    assert source.splitlines()[1] in err


def test_a_function_must_return_a_kernel():
    assert "share returned int" in refusal(1, "run", f"{SAMPLES}:share", "--set", "parts=2")


def test_a_file_sees_its_neighbours_prints_aside_and_is_read_afresh(tmp_path):
    (tmp_path / "neighbour.py").write_text("from tests.cli.sample_kernels import copy")
    for times in (1, 2):
        (tmp_path / "numpy.py").write_text(
            f"from neighbour import copy\nprint('noise')\nf = copy(times={times})"
        )
        assert len(load_kernel(f"{tmp_path}/numpy.py:f").trace()) == 2 * times + 1
    assert "noise" not in report("run", tmp_path / "numpy.py:f")
    sys.path.remove(str(tmp_path))


def test_help_imports_nothing_slow():
    script = "import sys, rngd_jit.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"numpy", "rich", "rngd_jit.language"} & set(loaded.stdout.split())


def test_the_public_names_are_all_there():
    names = {}
    exec("from rngd_jit import *", names)
    assert {"device", "HbmTensor", "m", "KernelError"} <= set(rngd_jit.__all__) <= set(names)
    assert set(rngd_jit.__all__) <= set(dir(rngd_jit))
    assert not hasattr(rngd_jit, "absent")


def test_a_setting_that_a_factory_refuses_is_blamed_on_no_line_of_ours():
    err = refusal(1, "profile", "rngd_kernels:copy", "--set", "rows=0")
    assert err == "rows must be a whole number of at least 1, not 0\n"


def test_a_file_in_utf_16_is_named(tmp_path):
    (tmp_path / "wide.py").write_text("k = 1", encoding="utf-16")
    assert "wide.py" in refusal(1, "disasm", f"{tmp_path}/wide.py:k")
