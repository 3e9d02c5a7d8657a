"""A page's `python` blocks run in order as one file. A `text` block right after one is what it prints."""

import linecache
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```python\n(?P<code>.*?)^```\n(?:\n```text\n(?P<output>.*?)^```\n)?", re.S | re.M)


def run_examples(page, folder):
    """Runs each block, and then yields its match."""
    examples = list(EXAMPLE.finditer(page.read_text(encoding="utf-8")))
    script = folder / "example.py"
    script.write_text("".join(example["code"] for example in examples), encoding="utf-8")
    linecache.checkcache(script.name)
    names, line = {"__name__": "example"}, 0
    for example in examples:
        exec(compile("\n" * line + example["code"], script.name, "exec"), names)
        line += example["code"].count("\n")
        yield example


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8")) and p.stem != "tutorial"],  # it has its own
    ids=lambda p: p.name,
)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for example in run_examples(page, tmp_path):
        printed = capsys.readouterr().out
        if example["output"] is not None:
            assert printed == example["output"]


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    linked = set()
    for page in PAGES:
        prose = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.S | re.M)
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
            if page == PAGES[0]:
                linked.add(page.parent / target)
    assert linked >= set(PAGES[1:])
