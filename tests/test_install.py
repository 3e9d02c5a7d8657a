import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCES = ("pyproject.toml", "README.md", ".ci/backend.py", "rngd_jit", "kernels", "bench/suites")
USER = "from rngd_jit import Kernel\nfrom rngd_kernels import gemm\n\nkernel: Kernel = gemm(8, 8, 'eight')\n"


def test_a_type_checker_finds_an_editable_install(tmp_path):
    checkout, environment = tmp_path / "checkout", tmp_path / "environment"
    for source in SOURCES:
        (checkout / source).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, checkout / source)
    build = "import sys; sys.path.insert(0, '.ci'); import backend; backend.build_editable('..')"
    subprocess.run([sys.executable, "-c", build], cwd=checkout, check=True, capture_output=True)
    venv.create(environment)
    paths = sysconfig.get_paths("venv", {"base": environment, "platbase": environment})
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(paths["purelib"])
    python = shutil.which("python", path=paths["scripts"])
    mypy = [sys.executable, "-m", "mypy", "--python-executable", python, "-c", USER]
    said = subprocess.run(mypy, cwd=environment, capture_output=True, text=True).stdout
    (error,) = (line for line in said.split("\n") if ": error:" in line)
    assert 'Argument 3 to "gemm" has incompatible type "str"' in error
