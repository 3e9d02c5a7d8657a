"""Pictures of layouts. What a picture says is its sheet, so most tests read that."""

import pickle
import random
import xml.etree.ElementTree as ElementTree
from typing import Annotated

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter

from rngd_jit import (
    Device,
    HbmTensor,
    MappingError,
    Padding,
    axes,
    bf16,
    device,
    figures,
    i4,
    i32,
    m,
    pad,
    resize,
)
from rngd_jit.errors import ToolError, UsageError
from tests.cli.calling import refusal

R, C = axes(R=1024, C=40)
Wide = pad(C, 48)


def drawn(body):
    """The picture that `body` gives for a matrix in HBM."""
    pictures = []

    @device()
    def kernel(ctx, x: Annotated[HbmTensor, bf16, m[R, C]]):
        pictures.append(body(ctx, x))

    kernel.trace()
    return pictures[0]


def table(picture, at=0):
    sheet = picture._sheets[at]
    labels = [label for label, _ in sheet.columns]
    return {row.place: dict(zip(labels, row.squares, strict=True)) for row in sheet.rows}


def loaded(ctx, x):
    return x.to_dm(ctx.tdma, m[2], R / 4, m[R % 4, Wide])


@pytest.mark.parametrize("seed", range(60))
def test_every_square_of_a_mapping_is_its_cell(seed):
    rng = random.Random(seed)
    A, B, K = axes(A=rng.choice([1, 3, 8, 500]), B=rng.choice([5, 51, 64]), K=rng.choice([2, 1 << 30]))
    padded = pad(B, 64, rng.choice([*Padding]))
    parts = [A, padded / 16, padded % 16, resize(K, 2) if seed % 2 else K, m[rng.choice([1, 3])]]
    mapping = m[tuple(rng.sample(parts, len(parts)))]
    (sheet,) = mapping.draw()._sheets
    assert len(sheet.rows) <= 6 and len(sheet.columns) <= 16
    for place, row in table(mapping.draw()).items():
        for column, square in row.items():
            found = mapping.at(sum(int(each) for each in (*place, column)))
            assert square.holds == (found if isinstance(found, Padding) else tuple(found.values()))


def test_a_tensor_shows_clusters_slices_bytes_padding_and_copies():
    cells = table(picture := drawn(lambda ctx, x: loaded(ctx, x).draw()))
    assert picture._sheets[0].headings == ("cluster", "slice", "byte")
    assert cells["0", "255", "96"]["78"] == ((1021, 39), False, False)
    assert cells["0", "0", "0"]["80"].holds is Padding.Top
    assert cells["1", "0", "0"]["2"] == ((0, 1), True, False)


def test_a_stream_shows_steps_and_a_register_file_lanes_and_neither_changes_the_kernel():
    def body(ctx, x):
        stream = ctx.sub.begin(loaded(ctx, x)).fetch(m[R % 4, Wide / 16], Wide % 16).collect()
        return stream.draw() + stream.to_trf(R % 4).draw()

    picture = drawn(body)
    assert [each.headings for each in picture._sheets] == [
        ("cluster", "slice", last) for last in ("step", "lane")
    ]
    assert table(picture)["0", "1", "1"]["2"].holds == (4, 17)
    assert table(picture, 1)["0", "0", "3"]["0"].holds == (3, 0)


def refused(step):
    def body(ctx, x):
        with pytest.raises(MappingError) as caught:
            step(ctx, x)
        return caught.value

    return drawn(body)


def test_an_error_marks_the_cells_that_would_be_dropped():
    error = refused(lambda ctx, x: x.to_dm(ctx.tdma, m[2], R / 4, m[R % 4, C % 8]))
    source, target = error.draw()._sheets
    assert all(each.is_marked == (each.holds[1] >= 8) for row in source.rows for each in row.squares)
    assert target.title.startswith("to_dm asks for") and not any(
        each.is_marked for each in target.rows[0].squares
    )
    assert pickle.loads(pickle.dumps(error)).message == error.message


@pytest.mark.filterwarnings("ignore:this pass stops")
def test_an_error_marks_where_a_mapping_differs_from_the_only_legal_one():
    def step(ctx, x):
        ctx.main.begin(loaded(ctx, x)).fetch(m[R % 4, Wide / 8], Wide % 8).collect(packet=Wide % 16)

    rows = table(refused(step).draw())
    assert (rows["given",]["8"], rows["needed",]["8"]) == (((8,), False, True), (Padding.Top, False, True))
    assert not rows["given",]["7"].is_marked


def test_files_and_notebooks(tmp_path, monkeypatch):
    array = Device().upload(np.zeros((1024, 40), np.int8), i4, m[R, Wide])
    array.draw(tmp_path / "a.svg").save(str(tmp_path / "a.PNG"))
    texts = {each.text for each in ElementTree.parse(tmp_path / "a.svg").iter()}
    assert {"DeviceArray i4: Element m[R, C # 48]", "1023,39", "0.5", "padding"} <= texts
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")
    assert DisplayFormatter().format(m[1])[0].keys() == {"text/plain", "image/svg+xml"}
    with pytest.raises(UsageError, match=r"\.svg or \.png"):
        array.draw(tmp_path / "a.jpg")
    monkeypatch.setattr(figures, "can_draw", lambda: False)
    assert DisplayFormatter().format(m[1])[0] == {"text/plain": "m[1]"}
    with pytest.raises(ToolError, match=r"rngd-jit\[plot\]"):
        array.draw(tmp_path / "b.svg")


@device(pe=1)
def dropping(ctx, x: Annotated[HbmTensor, i32, m[R, C]]):
    x.to_dm(ctx.tdma, m[1], R % 64, C)


def test_check_draws_what_it_refuses(tmp_path):
    assert "would drop R / 64" in refusal(1, "check", f"{__file__}:dropping", "--draw", tmp_path / "why.svg")
    assert "has no place in the result" in (tmp_path / "why.svg").read_text(encoding="utf-8")
