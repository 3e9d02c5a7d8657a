"""The recipes run with no warning, and export as readable Rust."""

import runpy

import pytest

from rngd_jit.rust.writer.layout import WIDTH
from rngd_jit.tools import export
from tests.test_docs import EXAMPLE, ROOT

pytestmark = pytest.mark.filterwarnings("error::rngd_jit.KernelWarning")


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    """Running the page checks each kernel against NumPy."""
    page = (ROOT / "docs/recipes/README.md").read_text("utf-8")
    script = tmp_path_factory.mktemp("recipes") / "recipes.py"
    script.write_text("".join(each["code"] for each in EXAMPLE.finditer(page)), encoding="utf-8")
    return runpy.run_path(str(script))


@pytest.mark.parametrize("sdk", ["0.6", "0.10"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("batched", ".contract_outer::<m![M # 128 % 8, N / 8, K # 224 / 32], m![K # 224 % 32], "),
        ("top_4", "256)\n                .rf(TagGuard::all(), &"),
        ("take", "m![Pick % 4, D]"),
    ],
)
def test_each_exports_in_the_authors_words_and_within_the_width(recipes, name, text, sdk, tmp_path):
    rust = export(recipes[name], tmp_path / name, sdk=sdk, test=False).read_text()
    assert text in rust
    assert max(map(len, rust.splitlines())) <= WIDTH
