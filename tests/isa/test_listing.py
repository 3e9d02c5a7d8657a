import re
import typing
from pathlib import Path

import pytest

from rngd_jit import SwitchConfig, bf16, f32, i32, m
from rngd_jit.isa import stages, vector
from rngd_jit.isa.instructions import Memset
from rngd_jit.isa.memory import Buffer, Memory
from rngd_jit.isa.vector import ALL_TAGS, Apply, FpUnaryOp, FxpBinaryOp, Slot
from rngd_jit.mapping import Loop, Nest
from rngd_kernels.contraction import int8_contraction
from tests.timing.programs import HERE, P, S, program, simple_pass, steps, view

T = steps(8)
STAGES = [
    (stages.Adapt(stages.Adapter.zero_point_sub, i32, -3), "zero_point_sub i32 zero_point=-3"),
    (stages.Adapt(stages.Adapter.cast, bf16), "cast bf16"),
    (
        stages.Switch(SwitchConfig.CustomBroadcast(ring_size=4), 4, S, T, 8, ((0, 2), (0, 2), (3, 1), ())),
        "switch CustomBroadcast(ring_size=4) ring=4 space=[S] time=[T] routes=[0,1<-0,2; 2<-3,1]",
    ),
    (
        stages.Switch(
            SwitchConfig.Broadcast1(slice1=256, slice0=1), 256, S, T, 8, (tuple(range(256)),) * 256
        ),
        "switch Broadcast1(slice1=256, slice0=1) ring=256 space=[S] time=[T] routes=[0..255<-0..255]",
    ),
    (stages.Lift("slice", S, Nest((Loop(4, 1, (64,), 0),))), "slice_lift space=[S] bases=[4:64]"),
    (stages.VectorInit(T), "vector_init"),
    (stages.Transpose(T, P, 4, 8, 8, 4), "transpose 4x8 time=[T] packet=[P]"),
    (vector.Tag(()), "tag zero"),
    (vector.Tag(((vector.Comparison.Less, 0.5),)), "tag less 0.5"),
    (vector.Unzip(T, m[1]), "unzip T time=[1]"),
    (
        Apply(FxpBinaryOp.SubFxp, (1, 0), ((Slot(0xAAAA, (1,)), Slot(ALL_TAGS, (vector.StashRead(),))),)),
        "FxpBinaryOp.SubFxp(1 if tags=0xaaaa else stash) mode=10",
    ),
    (Apply(FxpBinaryOp.AddFxp, (0, 1), ((), (Slot(ALL_TAGS, (2,)),))), "FxpBinaryOp.AddFxp(skip; 2)"),
    (Apply(FpUnaryOp.Exp, (0,), ((Slot(ALL_TAGS, ()),),)), "FpUnaryOp.Exp()"),
    (vector.Zip(FxpBinaryOp.MulInt, (0, 1)), "zip FxpBinaryOp.MulInt"),
    (vector.Convert(f32, 31), "convert f32 int_width=31"),
    (vector.Convert(i32, None), "reinterpret i32"),
    (vector.StashWrite(Buffer(5, Memory.VRF, 1024, "stash", HERE)), "stash vrf5@0x00000(bank 0)"),
    (vector.Regroup(vector.Regrouping.widen_pad, T, P), "widen_pad time=[T] packet=[P]"),
    (
        vector.IntraSliceReduce(vector.IntraSliceReduceOpI32.Max, T, m[1], P),
        "IntraSliceReduceOpI32.Max over T time=[1] packet=[P]",
    ),
    (
        vector.InterSliceReduce(vector.InterSliceReduceOpI32.Add, 4, S, T),
        "InterSliceReduceOpI32.Add ring=4 space=[S] time=[T]",
    ),
]


@pytest.mark.parametrize(("stage", "text"), STAGES, ids=[text.split()[0] for _, text in STAGES])
def test_stages(stage, text):
    assert f" | {text} | " in str(program(simple_pass(stage)))


def test_no_kind_of_stage_is_left_out():
    in_the_contraction = {stages.Fetch, stages.Collect, stages.Contract, stages.Write}
    assert {type(stage) for stage, _ in STAGES} | in_the_contraction == set(typing.get_args(stages.Stage))


@pytest.mark.parametrize(("address", "flits", "banks"), [(0, 128, "0"), (4096, 128, "1"), (0, 256, "0,1")])
def test_a_vrf_operand_shows_its_banks(address, flits, banks):
    operand = view(Memory.VRF, flits, number=4)
    add = simple_pass(Apply(FxpBinaryOp.AddFxp, (0, 1), ((Slot(ALL_TAGS, (operand,)),),)))
    text = str(program(add, addresses={operand.buffer: address}))
    assert f"AddFxp(vrf4@0x{address:05x}(bank {banks}) [T, P])" in text


@pytest.mark.parametrize(
    ("address", "flits", "half"), [(0, 1024, "FirstHalf"), (32768, 8, "SecondHalf"), (0, 1025, "Full")]
)
def test_a_trf_tensor_shows_its_half(address, flits, half):
    store = simple_pass(flits=flits, queue="sub", to=Memory.TRF)
    assert f"trf1@0x{address:05x}({half})" in str(program(store, addresses={store.target.buffer: address}))


def test_a_memset_with_its_regions():
    memset = Memset(number=0, location=HERE, regions=("a", "b"), queue="sub", target=view(shift=4), value=-1)
    assert str(program(memset, after={1: (0,)})).splitlines() == [
        "0 sub  memset  -1 -> dm0@0x00000 i8[S]+4[T, P] | span 'a'/'b' | kernel.py:7",
        "1 dma  sync | after 0 | kernel.py:7",
    ]


def test_the_contraction():
    text = str(int8_contraction(16, 128, reuse=2).trace())
    golden = Path(__file__).with_name("contraction.listing").read_text()
    assert re.sub(r"\.py:\d+$", ".py:N", text, flags=re.MULTILINE).splitlines() == golden.splitlines()
