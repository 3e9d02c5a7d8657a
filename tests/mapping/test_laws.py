"""Random mappings against the brute-force model."""

import pickle

from hypothesis import given, settings
from hypothesis import strategies as st

from rngd_jit.errors import MappingError
from rngd_jit.mapping import Mapping, axes, live_count, live_mask, m, pad, resize, spread, walk
from rngd_jit.mapping import digits as digit_sets
from rngd_jit.mapping.terms import Group, compact
from rngd_jit.mapping.tiling import tile
from tests.mapping.model import (
    NAMES,
    axis,
    broadcast,
    build,
    cell_at,
    divisors,
    is_live,
    layout,
    models,
    plus,
    visits,
)

many = settings(max_examples=200)


def listed(mapping):
    return [cell_at(mapping, at) for at in range(mapping.size)]


def live_set(terms):
    return set(filter(is_live, listed(Mapping(terms))))


def minus(left, right):
    return tuple(a - b for a, b in zip(left, right, strict=True))


def has_group(*mappings):
    return any(isinstance(term.atom, Group) for mapping in mappings for term in mapping.terms)


@many
@given(models())
def test_every_position_has_the_models_cell(drawn):
    ((real, cells),) = drawn
    assert real.size == len(cells)
    for found, expected in zip(listed(real), cells, strict=True):
        assert found == expected if is_live(expected) else found in expected
    assert live_count(real.terms) == sum(map(is_live, cells))
    live = sum(is_live(cell) << at for at, cell in enumerate(cells))
    if any(isinstance(term.atom, Group) for term in digit_sets.ungrouped(real.terms)):
        assert live_mask(real.terms) & live == live  # the rest of the group may bring other positions to life
    else:
        assert live_mask(real.terms) == live


@many
@given(models())
def test_identities(drawn):
    E = drawn[0].real
    (Z,) = axes(Z=6)
    same = [m[E, 1], m[1, E], E / 1, pad(E, E.size), resize(E, E.size), m[Z, E] % E.size, m[E, Z] / 6]
    same += [m[E / n, E % n] for n in divisors(E.size)]
    for other in same:
        assert other == E
        assert hash(other) == hash(E)
    assert m[1] == E % 1
    assert m[m[Z, E], 2] == m[Z, m[E, 2]] == m[Z, E, 2]
    assert Mapping(E.terms).terms == E.terms


@many
@given(models(2))
def test_equal_means_the_same_cells(drawn):
    size = max(model.real.size for model in drawn)
    left, right = (pad(model.real, size) for model in drawn)
    assert (left == right) == (listed(left) == listed(right))
    assert left != right or hash(left) == hash(right)


@many
@given(models())
def test_text_and_pickles_read_back(drawn):
    real = drawn[0].real
    declared = axes(**dict(real.axes))
    assert Mapping.parse(str(Mapping(real.terms)), *declared) == real
    copy = pickle.loads(pickle.dumps(real))
    assert (copy, hash(copy), str(copy), copy.axes) == (real, hash(real), str(real), real.axes)


@many
@given(st.randoms(use_true_random=True))
def test_text_reads_back_as_written(rng):
    leaves = [axis("A", 12), axis("B", 5)]
    real = build(rng, [*leaves, broadcast(2)]).real
    read = Mapping.parse(str(real), *(leaf.real for leaf in leaves))
    assert (read, str(read)) == (real, str(real))


def check_reads(pairs, buffer):
    """Each (wanted, found) is the cell itself, or else the buffer is repeated along digits that it lacks."""
    held = set(filter(is_live, buffer.cells))
    assert all(is_live(found) for _, found in pairs)
    assert all(found == wanted for wanted, found in pairs if wanted in held)
    shifts = {minus(wanted, found) for wanted, found in pairs}
    assert min(map(min, shifts)) >= 0 or has_group(buffer.real)
    answers = dict(pairs)
    # A shift can carry a cell over the edge of a ragged window, into the next round.
    for shift in () if any(term.window for term in buffer.real.terms) else shifts:
        for cell in held:
            assert answers.get(plus(cell, shift), cell) == cell


def check_walk(stream, buffers, padding):
    try:
        nest = walk(layout(stream.real), *(layout(buffer.real) for buffer in buffers), padding=padding)
    except MappingError:
        return
    steps = visits(nest, len(buffers))
    live = [step for step in steps if is_live(stream.cells[step[0]])]
    assert [step[0] for step in live] == [at for at, cell in enumerate(stream.cells) if is_live(cell)]
    if padding:
        assert [step[0] for step in steps] == list(range(len(stream.cells)))
    else:
        assert steps == live or has_group(stream.real)
        assert all(step[at] < len(b.cells) for step in steps for at, b in enumerate(buffers, 1))
    for at, buffer in enumerate(buffers, 1):
        pairs = [(stream.cells[step[0]], buffer.cells[step[at]]) for step in live]
        check_reads(pairs, buffer)
    assert visits(nest.merged(), len(buffers)) == visits(nest.merged(6), len(buffers)) == steps
    addresses = [step[1:] for step in visits(nest.merged(across_levels=True), len(buffers))]
    assert addresses == [step[1:] for step in steps]
    assert sorted(visits(nest.select(range(len(nest.loops))[::-1]), len(buffers))) == steps


@many
@given(models(3))
def test_a_walk_finds_each_live_cell_or_refuses(drawn):
    stream, first, second = drawn
    for padding in (False, True):
        for buffers in ([first], [first, second], [stream, second]):
            check_walk(stream, buffers, padding)


@many
@given(models())
def test_a_mapping_walks_itself(drawn):
    ((real, cells),) = drawn
    if not digit_sets.repeated(real.terms):
        for position, address in visits(walk(layout(real), layout(real))):
            assert not is_live(cells[position]) or cells[address] == cells[position]


@many
@given(models(2))
def test_a_spread_fills_the_target_or_refuses(drawn):
    source, target = drawn
    try:
        steps = visits(spread(layout(source.real), layout(target.real)))
    except MappingError:
        return
    live = [(at, to) for at, to in steps if is_live(source.cells[at]) and is_live(target.cells[to])]
    assert steps == live or has_group(source.real, target.real)
    if not digit_sets.missing(source.real.terms, target.real.terms):
        assert sorted(to for _, to in live) == [at for at, cell in enumerate(target.cells) if is_live(cell)]
        pairs = [(target.cells[to], source.cells[at]) for at, to in live]
        check_reads(pairs, source)


@many
@given(models(2))
def test_digits(drawn):
    (real, cells), other = drawn
    terms, held = real.terms, set(filter(is_live, cells))
    if digit_sets.repeated(terms) or digit_sets.repeated(other.real.terms):
        return
    assert live_set(digit_sets.digits(terms)) == live_set(compact(terms)) == held
    assert not digit_sets.missing(terms, terms)
    if not digit_sets.missing(terms, other.real.terms):
        assert held <= set(filter(is_live, other.cells))
    if not has_group(real):
        for atom, extent in digit_sets.extents(terms).items():
            assert extent == len({cell[NAMES.index(atom.name)] for cell in held})
        assert not terms or not real.axes or bool(digit_sets.repeated(terms + terms)) == (len(held) > 1)
    try:
        pieces = digit_sets.partition(terms, other.real.terms)
    except MappingError:
        return
    assert Mapping(tuple(term for term, _ in pieces)) == real
    assert not digit_sets.missing(digit_sets.only(terms, other.real.terms), other.real.terms)


@many
@given(models(2))
def test_a_tile_is_a_range_of_its_index_or_refused(drawn):
    (real, cells), index = drawn
    order = listed(Mapping(compact(index.real.terms)))
    for length in {1, 2, 4, len(order) // 2, len(order)}:
        for start in {0, 1, length, len(order) - length}:
            try:
                terms, offset = tile(real.terms, index.real.terms, start, length)
            except MappingError:
                continue
            view = listed(Mapping(terms))
            assert len(view) == len(cells)
            shown = {at + offset for at, cell in enumerate(view) if is_live(cell)}
            assert max(shown) < len(cells)
            inside = set(filter(is_live, order[start : start + length]))
            along = set(filter(is_live, order))
            assert {cells[at] for at in shown if is_live(cells[at])} & along == inside
            moves = {
                a: b
                for a, b in zip(order, order[start : start + length], strict=False)
                if is_live(a) and is_live(b)
            }
            for at in shown:
                if view[at - offset] in moves:
                    assert cells[at] == moves[view[at - offset]]
