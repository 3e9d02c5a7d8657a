"""The tutorial's pictures are those that its code draws. `python -m tests.test_tutorial` renews them."""

import os
import re
import shutil
import tempfile
import xml.etree.ElementTree as ElementTree
from pathlib import Path

from tests.test_docs import EXAMPLE, ROOT, run_examples

PAGE = ROOT / "docs" / "tutorial.md"
PICTURES = re.findall(r"\(pictures/(\w+\.svg)\)", PAGE.read_text("utf-8"))


def texts(picture):
    """Its other bytes vary with matplotlib's version."""
    return [each.text for each in ElementTree.parse(picture).iter("{http://www.w3.org/2000/svg}text")]


def test_it_runs_as_a_test_file_and_draws_the_pictures_that_it_shows(pytester):
    examples = list(EXAMPLE.finditer(PAGE.read_text("utf-8")))
    pytester.makepyfile(test_tutorial_page="".join(each["code"] for each in examples))
    result = pytester.runpytest("-s", "-Werror::rngd_jit.KernelWarning", "--rngd-update")
    result.assert_outcomes(passed=1)
    assert "".join(each["output"] or "" for each in examples) in result.stdout.str()
    assert '"product"' in (pytester.path / "rngd_baseline.json").read_text()
    assert sorted(each.name for each in pytester.path.glob("*.svg")) == sorted(PICTURES)
    for name in PICTURES:
        assert texts(pytester.path / name) == texts(PAGE.parent / "pictures" / name), name


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        list(run_examples(PAGE, Path(folder)))
        for name in PICTURES:
            shutil.copy(name, PAGE.parent / "pictures")
