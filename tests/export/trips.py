"""Exports a kernel, reads it back, and holds the two to the same values and cycles."""

import re
import shutil
import subprocess
import warnings

import numpy as np

from rngd_jit import load_rust
from rngd_jit.tools import export, run

BOTH = ("0.6", "0.10")


def read_back(lib, sdk):
    return load_rust(lib, re.search(r"pub fn (\w+)", lib.read_text())[1], sdk=sdk)


def check_parses(folder):
    if rustfmt := shutil.which("rustfmt"):
        command = [rustfmt, "--edition", "2024", "--emit", "stdout", *map(str, folder.glob("*/*.rs"))]
        # The crate's own toolchain file would have rustup install a nightly one.
        done = subprocess.run(command, capture_output=True, text=True, cwd=folder.parent, check=False)
        assert done.returncode == 0, done.stderr


def round_trip(kernel, folder, sdk, scalars=(None,), test=False, values=True):
    """Gives the Rust. Scalars go by position, since the export may rename them."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(whose width does not divide its axis|has been seen to hang)")
        lib = export(kernel, folder, sdk, test=test, force=True)
        again = read_back(lib, sdk)
        again.trace()
    check_parses(folder)
    names = dict(
        zip(*([each.name for each in one.trace().trace.parameters] for one in (kernel, again)), strict=True)
    )
    for given in scalars:
        renamed = given and {names[name]: value for name, value in given.items()}
        for model in ("silicon", "compiler"):
            assert again.estimate(model, renamed).cycles == kernel.estimate(model, given).cycles
        if values:
            ours = run(kernel, scalars=given)
            theirs = run(again, {names[name]: array for name, array in ours.inputs.items()})
            for one, other in zip(ours.outputs.values(), theirs.outputs.values(), strict=True):
                np.testing.assert_array_equal(
                    one.reshape(-1).view(np.uint8), other.reshape(-1).view(np.uint8)
                )
    return lib.read_text()
