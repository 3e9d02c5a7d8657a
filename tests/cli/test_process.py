"""The program as a process of its own: its standard output, and signals."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial

import psutil
import pytest

from tests.cli.calling import COPY

PROGRAM = [sys.executable, "-c", "from rngd_jit.cli import main; main()"]
KOREAN = [COPY, "--set", "label='한글'"]
STUCK = """
import os, threading

def stuck(n):
    print(f"at work in {os.getpid()}\\n", end="", flush=True)
    threading.Event().wait()
"""

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's signals and devices")


@pytest.mark.parametrize(
    ("command", "spelt"),
    [("profile", rb"\ud55c\uae00"), ("disasm", rb"\ud55c\uae00"), ("graph", b"&#54620;")],
)
def test_what_the_encoding_lacks_is_spelt_out(command, spelt):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert spelt in subprocess.check_output([*PROGRAM, command, *KOREAN], env=environment)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", [["--help"], ["disasm", COPY], ["profile", COPY, "--json"]])
def test_a_full_output_is_one_line(arguments):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*PROGRAM, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "cannot write to standard output: No space left on device\n")


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGKILL"])
def test_no_worker_outlives_a_sweep(name, tmp_path):
    (tmp_path / "mine.py").write_text(STUCK)
    command = [*PROGRAM, "sweep", f"{tmp_path}/mine.py:stuck", "--set", "n=1,2,3", "--jobs", "2"]
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heeding) as sweep:
        workers = [psutil.Process(int(sweep.stderr.readline().split()[-1])) for _ in range(2)]
        try:
            sweep.send_signal(getattr(signal, name))
            # The pipe ends only when every process that holds it has. The timeout is for a failure's sake.
            _, said = sweep.communicate(timeout=120)
        finally:
            for worker in workers:
                with suppress(psutil.NoSuchProcess):
                    worker.kill()
    assert "Traceback" not in said
    assert name != "SIGTERM" or (sweep.returncode, said) in {(143, ""), (143, "\n")}
