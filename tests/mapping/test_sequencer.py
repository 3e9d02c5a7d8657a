import pytest

from rngd_jit.errors import MappingError
from rngd_jit.mapping import Mapping, axes, digits, spread, walk
from rngd_jit.mapping.tiling import tile
from tests.mapping.model import cell_at, is_live, layout, visits


def read(sizes, *texts):
    return [Mapping.parse(text, *axes(**sizes)) for text in texts]


@pytest.mark.parametrize(
    ("sizes", "buffer", "time", "packet", "loops"),
    [
        ({"N": 4, "C": 3, "H": 8, "W": 8}, "N, C, H, W", "W, H, C, N", "1", "[8:1, 8:8, 3:64, 4:192]"),
        ({"A": 8, "B": 8, "C": 8}, "A, B, C # 32", "B, A", "C # 16", "[8:32, 8:256, 16:1]"),
        (
            {"A": 8, "B": 8, "C": 4},
            "A, B, C # 8",
            "A % 2, B % 4, A / 2, B / 4",
            "C # 32",
            "[2:64, 4:8, 4:128, 2:32, 32:1]",
        ),
        (
            {"A": 16, "B": 8, "C": 8},
            "A, B, C",
            "A / 4, A % 4 = 3, B / 4, B % 4 = 2",
            "C",
            "[4:256, 3:64, 2:32, 2:8, 8:1]",
        ),
        ({"A": 16, "T": 4, "P": 4}, "A", "T, A", "P", "[4:0, 16:1, 4:0]"),
        ({"N": 2048}, "N % 512", "N / 512", "N % 512", "[4:0, 512:1]"),
        ({"A": 4, "B": 8}, "A, B # 16", "1", "A, B", "[4:16, 8:1]"),
        ({"N": 4, "C": 3, "H": 4, "W": 8}, "N, C, H, W", "C", "N, H, W", "[3:32, 4:96, 4:8, 8:1]"),
    ],
)
def test_the_vendors_configurations(sizes, buffer, time, packet, loops):
    buffer, time, packet = read(sizes, buffer, time, packet)
    assert str(walk(layout(time, packet), layout(buffer), padding=True)) == loops


def test_merging_crosses_from_time_to_packet_only_when_asked():
    time = "W / 16, H % 2, H / 2, C / 2, C % 2, N / 2, N % 2, W / 8 % 2"
    buffer, time, packet = read({"N": 8, "C": 8, "H": 8, "W": 32}, "N, C, H, W", time, "W % 8")
    nest = walk(layout(time, packet), layout(buffer), padding=True)
    assert str(nest.merged(across_levels=True)) == "[2:16, 2:32, 4:64, 8:256, 8:2048, 16:1]"
    assert str(nest.merged()) == "[2:16, 2:32, 4:64, 8:256, 8:2048, 2:8, 8:1]"
    assert nest.merged(8, across_levels=True) == nest.merged()


def test_within_keeps_a_bound_only_if_its_own_loops_reach_it():
    time, packet, buffer = read({"B": 51}, "B # 64 / 32", "B # 64 % 32", "B")
    nest = walk(layout(time, packet), layout(buffer))
    assert len(visits(nest)) == 51
    assert nest.within(0, 1) == nest
    assert visits(nest.within(0)) == [(0, 0), (32, 32)]
    assert visits(nest.within(1)) == [(at, at) for at in range(32)]
    assert not nest.within(1).bounds


RAGGED = {"A": 3, "B": 51}
WINDOW = {"A": 3, "B": 200}
SAME_CELLS = [
    (
        RAGGED,
        [
            "A, B",
            "B, A",
            "A, B # 64",
            "A # 4, B #{0} 56",
            "B # 64 / 32, A, B # 64 % 32",
            "B # 64 % 8, A, B # 64 / 8",
            "[A, B] # 160",
            "[B, A] # 160",
            "[A, B # 64] # 200",
        ],
    ),
    (
        WINDOW,
        [
            "A, B",
            "B / 100, A, B % 100 # 128",
            "B % 100 # 128 / 32, A, B / 100, B % 100 # 128 % 32",
            "B % 100 # 128 % 32, B / 100, B % 100 # 128 / 32, A",
        ],
    ),
]


def check_copy(nest, driver, other):
    steps = visits(nest)
    assert [at for at, _ in steps] == [at for at in range(driver.size) if is_live(cell_at(driver, at))]
    assert all(cell_at(driver, at) == cell_at(other, to) for at, to in steps)


@pytest.mark.parametrize(
    ("sizes", "stream", "buffer"),
    [(sizes, stream, buffer) for sizes, texts in SAME_CELLS for stream in texts for buffer in texts]
    + [
        (RAGGED, "[A, B] # 160 % 32, [A, B] # 160 / 32", buffer)
        for buffer in ("A, B", "[A, B] # 192", "[A, B] # 160 / 32, 1 # 2, [A, B] # 160 % 32")
    ],
)
def test_ordinary_layouts_are_accepted(sizes, stream, buffer):
    stream, buffer = read(sizes, stream, buffer)
    for derive in (walk, spread):
        check_copy(derive(layout(stream), layout(buffer)), stream, buffer)


def test_a_group_split_between_dense_levels_is_dense():
    stream, outer, inner, whole = read(
        RAGGED, "B, A", "[A, B] # 160 / 32", "[A, B] # 160 % 32", "[A, B] # 160"
    )
    check_copy(walk(layout(stream), layout(outer, inner)), stream, whole)


@pytest.mark.parametrize(
    ("size", "stream", "buffer", "message"),
    [
        (15, "A % 3, A / 3", "A % 5, A / 5", "do not divide each other"),
        (12, "A / 4", "A % 3", "do not divide each other"),
        (51, "A", "A = 40", "do not divide each other"),
        (3, "[2, A] / 2, A", "A", "twice"),
        (5, "[2, A # 6 % 3] % 2, A # 6 / 3, [2, A # 6 % 3] / 2", "A", "has padding inside it"),
        (8, "A, A % 2", "A", "holds A % 2 twice"),
        (8, "A", "A / 2, A % 4", "holds A / 2 % 2 twice"),
        (3, "[2, A # 5] / 2", "A", "has padding inside it"),
    ],
)
def test_refusals(size, stream, buffer, message):
    stream, buffer = read({"A": size}, stream, buffer)
    with pytest.raises(MappingError, match=message):
        walk(layout(stream), layout(buffer))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("A", "B # 64 / 32, A, B # 64 % 32"),
        ("B # 64 % 32", "B # 64 % 32, B # 64 / 32"),
        ("2, A", "[5, A] # 16"),
        ("[2, A] # 7", "A, 4"),
        ("A", "5 # 8 / 4, A, 5 # 8 % 4"),
    ],
)
def test_spread_writes_every_copy_once_and_no_padding(source, target):
    source, target = read(RAGGED, source, target)
    written = sorted(to for _, to in visits(spread(layout(source), layout(target))))
    assert written == [at for at in range(target.size) if is_live(cell_at(target, at))]


def test_a_huge_walk_is_a_few_loops():
    sizes = {"A": 10**8, "B": 10**9 + 7}
    stream, buffer = read(sizes, "B # 1000000032 / 32, A, B # 1000000032 % 32", "A, B")
    nest = walk(layout(stream), layout(buffer))
    assert str(nest) == "[31250001:32, 100000000:1000000007, 32:1]"
    assert nest.bounds == (((32, 0, 1), 10**9 + 7),)


def test_digits():
    held, chosen, windowed = read(WINDOW, "B % 8, A # 4, B / 8", "B / 4 % 10", "B / 100, B % 100 # 128 / 32")
    assert str(Mapping(digits.digits(held.terms))) == "B, A"
    assert str(Mapping(digits.missing(held.terms, chosen.terms))) == "B / 40, B % 4, A"
    assert str(Mapping(digits.only(held.terms, chosen.terms))) == "B / 4 % 2, B / 8 % 5"
    assert str(Mapping(digits.without(held.terms, chosen.terms))) == "B % 4, A # 4, B / 40"
    assert list(digits.extents(windowed.terms).values()) == [8]
    tens, fours = read(WINDOW, "B / 10", "B / 4")
    assert digits.missing(tens.terms, fours.terms) == tens.terms
    assert digits.mentions(held.terms, chosen.terms)


@pytest.mark.parametrize(
    ("whole", "index", "start", "length", "view", "offset"),
    [
        ("A, B", "B", 2, 2, "A, B = 2 #{!} 512", 2),
        ("A, B", "B / 32", 14, 2, "A, B / 32 = 2 #{!} 16, B % 32", 448),
        ("A, B", "A", 3, 1, "1 #{!} 8, B", 1536),
        ("B / 64, A, B % 64", "B", 128, 128, "B / 64 = 2 #{!} 8, A, B % 64", 1024),
        ("A, B", "B % 64, B / 64", 8, 8, "A, B / 64, 1 #{!} 64", 1),
    ],
)
def test_tiles(whole, index, start, length, view, offset):
    whole, index, view = read({"A": 8, "B": 512}, whole, index, view)
    terms, found = tile(whole.terms, index.terms, start, length)
    assert (Mapping(terms), found) == (view, offset)


@pytest.mark.parametrize(
    ("whole", "start", "message"),
    [("A, B", 510, "lies outside"), ("A", 0, "does not hold it"), ("B / 64, A, B % 64", 62, "not one block")],
)
def test_bad_tiles(whole, start, message):
    whole, index = read({"A": 8, "B": 512}, whole, "B")
    with pytest.raises(MappingError, match=message):
        tile(whole.terms, index.terms, start, 4)


def test_a_tile_beside_a_ragged_edge():
    whole, index = read(RAGGED, "B # 64 % 32, A, B # 64 / 32", "A, B")
    terms, offset = tile(whole.terms, index.terms, 51, 2)
    shown = [at + offset for at in range(whole.size) if is_live(cell_at(Mapping(terms), at))]
    assert [whole.at(at) for at in shown] == [{"A": 1, "B": 0}, {"A": 1, "B": 1}]
