"""pytest loads the plugin wherever the package is installed, so it must cost next to nothing."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("name", ["rngd_jit.testing.plugin", "rngd_jit.tools.pytest_plugin"])
def test_the_plugin_imports_nothing_heavy(name):
    script = f"import sys, {name}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "rngd_jit.testing.plugin" in loaded
    assert not loaded & {"numpy", "ml_dtypes", "numba", "llvmlite", "rngd_jit.language", "rngd_jit.timing"}
