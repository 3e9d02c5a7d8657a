import re
from pathlib import Path

import numpy as np
import pytest

from rngd_jit.errors import MappingError
from rngd_jit.mapping import Axis, Mapping, Padding, axes, live_count, m, pad, resize

A, B, C, D, M = axes(A=8, B=512, C=13, D=61, M=200)


def read(text):
    return Mapping.parse(text, A, B, C, D, M)


@pytest.mark.parametrize(
    ("text", "position", "cell"),
    [
        ("A, B", 519, {"A": 1, "B": 7}),
        ("1", 0, {}),
        ("C, D # 64", 60, {"C": 0, "D": 60}),
        ("C, D # 64", 61, Padding.Top),
        ("C, D #{*} 64", 64, {"C": 1, "D": 0}),
        ("C #{0} 16, D #{!} 64", 1023, Padding.Zero),
        ("[C #{0} 16] # 17, D #{!} 64", 1023, Padding.Zero),
        ("C, D = 2", 3, {"C": 1, "D": 1}),
        ("B / 64, B % 32, B / 32 % 2", 67, {"B": 97}),
        ("D # 64 % 32, D # 64 / 32", 57, {"D": 60}),
        ("D #{0} 64 % 32, D #{0} 64 / 32", 59, Padding.Zero),
        ("M % 100 # 128 % 32, M / 100, M % 100 # 128 / 32", 31, {"M": 199}),
        ("M % 100 # 128 % 32, M / 100, M % 100 # 128 / 32", 35, Padding.Top),
    ],
)
def test_cells(text, position, cell):
    assert read(text).at(position) == cell


def test_notation():
    assert str(m[pad(A / 2, 256), A % 2, 4]) == "A / 2 # 256, A % 2, 4"
    assert repr(pad(m[A, resize(B, 2)], 32, Padding.Zero)) == "m[[A, B = 2] #{0} 32]"
    assert read("m![{ A }, (B / 64), [B % 64],]") == m[A, B // 64, B % 64] == m[A, B]


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("B / 64, B % 64", "B"),
        ("1 # 2, A", "A # 16"),
        ("D # 64 / 32", "D # 64 / 32"),
        ("M % 100 # 128 / 32", "M % 100 # 128 / 32"),
        ("M % 100 # 128 % 32", "M = 32"),
        ("[C, D] # 800", "[C, D] # 800"),
        ("[C, D] # 800 / 32", "[C, D] # 800 / 32"),
        ("[A, D] / 4", "[A, D] / 4"),
    ],
)
def test_normal_form(text, normal):
    assert str(Mapping(read(text).terms)) == normal


def test_digits_of_a_group_agree_however_they_were_reached():
    X, Y = axes(X=4, Y=96)
    both = m[X, Y]
    assert m[both / 128, both / 64 % 2, both / 32 % 2, both % 32] == both


def test_huge_mappings_are_compared_and_counted_without_enumeration():
    X, Y, Z = axes(X=10**6 + 1, Y=10**6, Z=10**5 + 3)
    long, short = pad(Y, 2**20), pad(resize(Y, 10**6 - 1), 2**20)
    assert m[long / 128, X, long % 128] != m[short / 128, X, short % 128]
    assert m[long / 128, X, long % 128] != m[long % 128, X, long / 128]
    assert pad(m[X, Y], 2**40) == m[pad(m[X, Y / 64], 2**34), Y % 64]
    assert m[long / 128, X] == m[short / 128, X]
    group = pad(m[X, Z], 2**37)
    assert live_count(m[group % 64, 3, group / 64].terms) == 3 * X.size * Z.size
    assert live_count((group / 64).terms) == -(-X.size * Z.size // 64)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: D / 32, r"32 does not divide the 61 positions.*pad\(..., 64\) / 32"),
        (lambda: A % 0, "at least 1, not 0"),
        (lambda: A / 2.0, "whole number"),
        (lambda: A / B, "whole number"),
        (lambda: pad(A, 4), "cannot pad m.A. to 4: it already has 8"),
        (lambda: pad(A, 16, 0), "kind of padding"),
        (lambda: resize(A, 9), "to 9: it has only 8"),
        (lambda: m["A"], "expected a mapping"),
        (lambda: m[np.arange(3)], "expected a mapping"),
        (lambda: m[A, axes(A=4)[0]], "two axes named A, of sizes 8 and 4"),
        (lambda: m[2**40, 2**40], "the limit is"),
        (lambda: axes(A=True), "size of axis A"),
        (lambda: Axis(3, 3), "identifier"),
        (lambda: A.at(8), "positions 0 to 7, and 8"),
        (lambda: A.at("0"), "positions 0 to 7"),
        (lambda: Mapping.parse(A), "read from text"),
        (lambda: Mapping.parse("A", (A, B)), "one argument each"),
        (lambda: read("Z"), "one of the axes given"),
        (lambda: read("[A, B"), "expected `]`, found the end"),
        (lambda: read("A B"), "found `B`"),
        (lambda: read("[" * 100), "may nest 64 deep"),
    ],
)
def test_bad_input_names_the_users_line(make, message):
    with pytest.raises(MappingError, match=message) as caught:
        make()
    assert caught.value.location.file == __file__


def test_the_docs_run():
    page = (Path(__file__).parents[2] / "docs" / "mappings.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


def test_a_mapping_is_a_factor_by_its_size():
    Wide, Tile = axes(Wide=96, Tile=8)
    for made, text, plain in [
        (Wide / Tile, "Wide / Tile", "Wide / 8"),
        (Wide % (Wide / 2), "Wide % (Wide / 2)", "Wide % 48"),
        (pad(Tile, Wide, Padding.Zero), "Tile #{0} Wide", "Tile #{0} 96"),
        (resize(Wide, m[Tile, 3]), "Wide = (Tile, 3)", "Wide = 24"),
    ]:
        assert str(made) == str(Mapping.parse(text, Wide, Tile)) == plain
        assert len(made.axes) == 1
    with pytest.raises(MappingError, match="`Tile / 96`: 96 does not divide"):
        Tile / Wide
