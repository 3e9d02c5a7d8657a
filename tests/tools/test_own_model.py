"""A model with constants of the user's own is used throughout, under a new name or a stock one."""

import attrs
import pytest

from rngd_jit import tools
from rngd_jit.timing.models import COMPILER, SILICON
from tests.cli.sample_kernels import copy


@pytest.fixture(params=["mine", "silicon", "compiler"])
def model(request):
    return attrs.evolve(SILICON, name=request.param, hbm_bytes_per_cycle=10, launch_cycles=77_777)


def test_a_profile(model):
    kernel = copy()
    result, cycles = tools.profile(kernel, model), kernel.estimate(model).cycles
    document = result.as_json()
    assert cycles > 77_777
    assert document["cycles"] == document["models"][model.name]["cycles"] == cycles
    assert document["roofline"]["peak_hbm_bytes_per_ns"] == 10
    assert f"{cycles:,} cycles" in str(result)
    assert f"{model.name} cycles" in result._repr_html_()
    assert f"({model.name} model)".encode() in result.plot().encoded("svg")
    assert result.chrome_trace()["otherData"]["model"] == model.name
    assert result.schedule()["instructions"][0]["lifetime"]["begin"] >= 77_777


def test_it_stands_beside_the_stock_model_that_it_was_not_made_from():
    assert list(tools.profile(copy(), attrs.evolve(SILICON, name="mine")).models) == ["mine", "compiler"]
    assert list(tools.profile(copy(), attrs.evolve(COMPILER, name="mine")).models) == ["silicon", "mine"]


def test_the_other_tools(model):
    kernel = copy()
    cycles = kernel.estimate(model).cycles
    assert f"{cycles:,} cycles" in tools.graph(kernel, model)
    assert tools.diff(kernel, copy(times=2), model=model).before.cycles == cycles
    assert tools.run(kernel, model=model).figures.cycles == cycles
    (row,) = tools.sweep(copy, {"times": [1]}, model=model, jobs=1).as_json()
    assert (row["model"], row["cycles"]) == (model.name, cycles)
