"""The source program keeps what the author wrote."""

import pytest

from rngd_jit import FxpBinaryOp, TagMode, i32, m
from rngd_jit.isa.index import Arithmetic, Compare, Counter, Scalar
from rngd_jit.source.effects import Flow, Move
from rngd_jit.source.program import For, If, Step, walk
from tests.paging import P, S, W, kernel_of, live_pages, load, page_before


def steps(body):
    """By name; of two with one name, the later."""
    return {each.name: each for each in walk(kernel_of(body)._compiled.source.body) if isinstance(each, Step)}


def chain(ctx, x, n, out):
    page = load(ctx, x, 2)
    with ctx.span("add"):
        (
            ctx.main.begin(page)
            .fetch(m[1], packet=W)
            .collect()
            .vector_init()
            .vector_intra_slice_tag(TagMode.Zero)
            .vector_fxp(FxpBinaryOp.AddFxp, 7)
            .vector_final()
            .commit_trim()
            .commit()
        )


def test_each_public_call_is_one_step_and_only_some_have_effects():
    found = steps(chain)
    assert list(found) == [
        *("tile", "to_dm", "begin", "fetch", "collect", "vector_init", "vector_intra_slice_tag"),
        *("vector_fxp", "vector_final", "commit_trim", "commit"),
    ]
    effects = {name: [type(each) for each in step.effects] for name, step in found.items() if step.effects}
    assert effects == {"to_dm": [Move], "commit": [Flow]}
    assert (found["to_dm"].regions, found["commit"].regions) == ((), ("add",))


def test_a_step_keeps_its_operands():
    found = steps(chain)
    assert list(found["tile"].operands.values())[1:] == [2, P, 1]
    assert list(found["to_dm"].operands.values()) == [found["tile"].result, "tdma", m[1], S, W]
    assert list(found["begin"].operands.values()) == ["main", found["to_dm"].result]
    assert found["fetch"].operands == {"self": found["begin"].result, "time": m[1], "packet": W}
    assert list(found["vector_fxp"].operands.values())[1:] == [FxpBinaryOp.AddFxp, 7]


def test_a_result_has_the_mappings_that_the_author_left_out():
    collected = steps(chain)["collect"].result
    assert (collected.kind, collected.dtype) == ("CollectTensor", i32)
    assert (collected.mappings["time"], collected.mappings["packet"]) == (m[W / 8], m[W % 8])


def test_a_step_knows_its_own_line_and_those_of_its_whole_chain():
    found = steps(chain)
    site = found["vector_fxp"].stack[0]
    assert site.location.text == ".vector_fxp(FxpBinaryOp.AddFxp, 7)"
    assert (site.first, site.last) == (found["begin"].stack[0].line, found["commit"].stack[0].line)
    assert site.text.split()[0] == "ctx.main.begin(page)" and site.text.split()[-1] == ".commit()"


def test_a_step_in_a_helper_has_the_calls_that_led_to_it():
    def body(ctx, x, n, out):
        load(ctx, x, 0)
        load(ctx, x, 1)

    kernel = kernel_of(body)
    stacks = [step.stack for step in kernel._compiled.source.body if step.name == "to_dm"]
    for page, (helper, caller, outermost) in enumerate(stacks):
        assert helper.location.text.startswith("return x.tile(page")
        assert (caller.file, caller.location.text) == (__file__, f"load(ctx, x, {page})")
        assert outermost.location.text == "body(ctx, x, n, out)"
    assert {each.stack for each in kernel.trace() if each.kind == "load"} == set(stacks)


def test_a_loop_and_a_branch_keep_their_bodies_once():
    read, loop = live_pages._compiled.source.body
    (branch,) = loop.body
    assert (read.name, read.result) == ("to_spm", Scalar("live"))
    assert isinstance(loop, For) and loop.counter == Counter(0, 6)
    assert isinstance(branch, If) and branch.condition == Compare("<", loop.counter, Scalar("live"))
    assert loop.stack[0].location.text == "for p in ctx.range(P.size):"
    assert branch.stack[0].location.text.startswith("with ctx.when(p < count)")
    assert [step.operands["start"] for step in branch.body if step.name == "tile"] == [loop.counter] * 2


@pytest.mark.filterwarnings("ignore:the result of tile")
def test_nested_loops_have_their_own_counters_and_pythons_range_leaves_no_loop():
    def body(ctx, x, n, out):
        for _ in range(2):
            for row in ctx.range(2):
                for column in ctx.range(3):
                    x.tile(row * 3 + column, P, 1)

    statements = list(walk(kernel_of(body)._compiled.source.body))
    row, column = Counter(0, 2), Counter(1, 3)
    assert [each.counter for each in statements if isinstance(each, For)] == [row, column] * 2
    assert statements[-1].operands["start"] == Arithmetic("+", Arithmetic("*", row, 3), column)


def test_parameters_and_results_are_the_values_that_steps_use():
    source = page_before._compiled.source
    values = {parameter.name: value for parameter, value in source.parameters.items()}
    read, tile, *_, last = source.body
    assert (read.operands["self"], tile.operands["self"]) == (values["end"], values["x"])
    assert [value for _, value in source.results] == [last.result]
