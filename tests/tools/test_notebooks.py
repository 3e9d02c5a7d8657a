"""What IPython itself shows."""

import pickle
from xml.etree import ElementTree

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from rngd_jit.reports.graph_picture import MOST_NODES, RED
from rngd_jit.tools import disasm, graph
from tests.cli.sample_kernels import copy

SVG = "{http://www.w3.org/2000/svg}"
CELL = """
from rngd_jit import HbmTensor, axes, device, i8, m
(S,) = axes(S=64)

def helper(ctx):
    return HbmTensor.new(i8, S).tile(99, S, 1)

@device()
def kernel(ctx):
    return helper(ctx)

kernel.trace()
"""


@pytest.fixture
def shell(tmp_path):
    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}), ipython_dir=str(tmp_path))
    yield shell
    shell.cleanup()


def picture(shell, kernel):
    return ElementTree.fromstring(shell.display_formatter.format(graph(kernel))[0]["image/svg+xml"])


def test_a_listing_is_shown_as_printed_and_is_still_a_text(shell):
    for text in (disasm(copy()), graph(copy())):
        assert shell.display_formatter.format(text)[0]["text/plain"] == text
        assert isinstance(text, str)
        assert pickle.loads(pickle.dumps(text)) == text


def test_a_graph_is_a_picture_in_which_names_stay_text(shell):
    drawn = picture(shell, copy(label='<b>&"\x1b'))
    texts = [each.text for each in drawn.iter(f"{SVG}text")]
    assert {"0 load on dma", "1 store on dma", '<b>&"\\x1b'} < set(texts)
    red = sum(each.get("stroke") == RED for each in drawn.iter(f"{SVG}path"))
    assert red == 2


def test_a_long_graph_says_that_it_is_cut(shell):
    texts = list(picture(shell, copy(times=MOST_NODES)).itertext())
    assert sum(" on dma" in text for text in texts) == MOST_NODES
    assert any("of 401" in text for text in texts)


def test_an_error_shows_the_users_frames_alone(shell):
    shown = []
    shell._showtraceback = lambda _type, _error, lines: shown.extend("\n".join(lines).split("\n"))
    assert not shell.run_cell(CELL).success
    sources = [line.strip() for line in shown if line.startswith("    ") and line.strip(" ~^")]
    assert sources == ["kernel.trace()", "return helper(ctx)", "return HbmTensor.new(i8, S).tile(99, S, 1)"]
    assert sum("Error: " in line for line in shown) == 1


def test_a_factorys_frames_are_not_the_users(shell):
    shown = []
    shell._showtraceback = lambda _type, _error, lines: shown.extend(lines)
    shell.run_cell("from rngd_kernels import gemm\ngemm(0, 1, 1)")
    (message,) = shown
    assert message.endswith("not 0\n    gemm(0, 1, 1)")
