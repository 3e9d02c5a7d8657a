from typing import Annotated

import attrs
import pytest

from rngd_jit import CapacityError, Context, DmTensor, HbmTensor, axes, device, i8, m
from rngd_jit.chip import Topology
from rngd_jit.compiler.sketch import SAMPLED_ROUNDS, costs, predict
from rngd_jit.timing import MODELS, cost, rooflines

C, S = axes(C=2, S=256)


def through(ctx, x, y, Row):
    Flits, Flit = Row.split(32)
    loaded = x.to_dm(ctx.tdma, C, S, Row)
    ctx.main.begin(loaded).fetch(Flits, Flit).collect().commit_trim().commit().to_hbm_view(ctx.tdma, y)


def copy(tiles, width):
    """A kernel, and a sketch of it."""
    T, Row = axes(T=tiles, Row=width)
    Whole = m[T, C, S, Row]

    def steps(ctx, x, rounds):
        y = HbmTensor.new(i8, Whole)
        for at in rounds(tiles):
            through(ctx, x.tile(at, T, 1), y.tile(at, T, 1), Row)
        return y

    @device()
    def kernel(ctx: Context, x: Annotated[HbmTensor, i8, Whole]) -> HbmTensor:
        return steps(ctx, x, range)

    return kernel, lambda ctx, rounds=range: steps(ctx, HbmTensor.new(i8, Whole), rounds)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("width", [96, 4096])
def test_costs_from_shapes_are_those_of_the_real_instructions(width, model):
    kernel, sketch = copy(1, width)
    *real, _sync = kernel.trace().instructions
    assert [each.kind for each in real] == ["load", "pass", "store"]
    assert costs(sketch, model) == [cost(each, model, Topology()) for each in real]


def test_one_pass_is_costed_without_its_load():
    (Row,) = axes(Row=4096)

    def sketch(ctx):
        tensor = DmTensor.new(i8, C, S, Row)
        ctx.main.begin(tensor).fetch(Row / 32, Row % 32).collect().commit_trim().commit()

    assert costs(sketch) == costs(copy(1, 4096)[1])[1:2]


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("tiles", [1, 3, SAMPLED_ROUNDS])
def test_a_prediction_with_no_round_left_out_is_exact(tiles, model):
    kernel, sketch = copy(tiles, 1024)
    assert predict(sketch, model) == kernel.estimate(model.name).cycles


def test_rounds_left_out_are_extrapolated():
    kernel, sketch = copy(100, 1024)
    assert predict(sketch) == pytest.approx(kernel.estimate().cycles, rel=0.02)


def test_nested_loops_are_sampled_and_multiply():
    (Row,) = axes(Row=1024)
    taken = []

    def nested(ctx, rounds):
        for outer in rounds(1000):
            for inner in rounds(500):
                taken.append((outer, inner))
                HbmTensor.new(i8, m[C, S, Row]).to_dm(ctx.tdma, C, S, Row)

    model = MODELS["compiler"]
    load = costs(copy(1, 1024)[1], model)[0].cycles
    assert predict(nested, model) == model.launch_cycles + 1000 * 500 * load + model.final_sync_cycles
    assert len(taken) == SAMPLED_ROUNDS + 2


def test_a_prediction_follows_the_model():
    sketch, model = copy(40, 1024)[1], MODELS["silicon"]
    slower = attrs.evolve(model, engine_bytes_per_cycle=model.engine_bytes_per_cycle / 4)
    assert predict(sketch, slower) > 1.5 * predict(sketch, model)


def test_a_sketch_that_does_not_fit_is_refused():
    with pytest.raises(CapacityError, match="DM"):
        predict(copy(1, 1 << 20)[1])


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("width", [32, 96, 256, 800, 16384])
def test_rooflines_are_close_below_real_costs(width, model):
    floors = (
        rooflines.transfer("load", 512, width, 8, model),
        rooflines.stream(width // 32, model),
        rooflines.transfer("store", 512, width, 8, model),
    )
    kernel, sketch = copy(1, width)
    for floor, real in zip(floors, costs(sketch, model), strict=True):
        assert (0.9 if width % 256 == 0 else 0) * real.cycles < floor.cycles <= real.cycles + 1
    whole = rooflines.pipeline([(floor, 1) for floor in floors], model=model)
    assert whole <= kernel.estimate(model.name).cycles + len(floors)
