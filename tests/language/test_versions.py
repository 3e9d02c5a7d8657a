"""Rules that depend on the SDK that a Rust crate pins."""

import warnings

import pytest

from rngd_jit import load_rust
from tests.rust.writing import adding, crate, line_of

SDK = "furiosa-opt-std"
COMPUTED = """let vrf: VrfTensor<i32, m![1], m![1 # 2], m![Row], m![Col]> = ctx.QUEUE.begin(held.view())
    .fetch::<m![1], m![Col]>().collect::<m![1], m![Col]>()
    .vector_init().vector_intra_slice_tag(TagMode::Zero).vector_fxp(FxpBinaryOp::AddFxp, 1).vector_final()
    .to_vrf(); // here
    1"""
ON_MAIN = COMPUTED.replace("QUEUE", "main")


def said(folder, body, version="0.6", manifest=None, context="Context"):
    source = adding(body).replace("&mut Context", f"&mut {context}")
    lib = crate(folder, source, manifest or f'[dependencies]\n{SDK} = "{version}"\n')
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        load_rust(lib, "shift").trace()
    assert all((each.filename, each.lineno) == (str(lib), line_of(lib, "// here")) for each in caught)
    return " ".join(str(each.message) for each in caught)


@pytest.mark.parametrize(
    ("dependency", "locked", "hangs"),
    [
        (f'{SDK} = "0.6"', None, True),
        (f'{SDK} = {{ version = "=0.5.1" }}', None, True),
        (f'sdk = {{ package = "{SDK}", git = "x", tag = "v0.6.0" }}', None, True),
        (f'{SDK}.workspace = true\n[workspace.dependencies]\n{SDK} = "^0.6"', None, True),
        (f'{SDK} = ">=0.5"', "0.6.0", True),
        (f'{SDK} = ">=0.5"', "0.9.0", False),
        (f'{SDK} = ">=0.5"', None, False),
        (f'{SDK} = "0.10"', "0.6.0", False),
        ('other = "0.6"', None, False),
    ],
)
def test_a_vector_pass_on_main_into_the_vrf(tmp_path, dependency, locked, hangs):
    if locked:
        (tmp_path / "Cargo.lock").write_text(f'[[package]]\nname = "{SDK}"\nversion = "{locked}"\n')
    manifest, context = f"[dependencies]\n{dependency}\n", "Context" if hangs else "Device"
    assert ("hang a card" in said(tmp_path, ON_MAIN, manifest=manifest, context=context)) == hangs


def test_sub_may_end_a_vector_pass_in_the_vrf(tmp_path):
    assert said(tmp_path, COMPUTED.replace("QUEUE", "sub")) == ""


def test_a_loop_that_is_read_twice_still_warns(tmp_path):
    body = f"let mut total = 0; for i in 0..2 {{ {{ {ON_MAIN} }}; total += i; }} total"
    assert said(tmp_path, body).count("hang a card") == 1


@pytest.mark.parametrize(
    ("read", "written", "phrase"),
    [("#", "#{!}", ""), ("#", "#", "whose holes are Bottom"), ("#{!}", "#{!}", "wants plain padding")],
)
def test_a_tiles_holes_are_of_the_kind_that_its_use_asks_for(tmp_path, read, written, phrase):
    tile = ".tile::<m![Col], 4, m![Col = 4 {} 8]>(0)".format
    body = f"""let mut other: Held = DmTensor::new();
        held.view(){tile(read)}.to_dm_view(&mut ctx.tdma, other.view_mut(){tile(written)}); // here
        1"""
    message = said(tmp_path, body)
    assert phrase in message if phrase else not message


def test_no_sdk_compiles_a_parallel_copy(tmp_path):
    assert "no SDK compiles" in said(tmp_path, "let copy: Held = held.to_dm_pcopy(&mut ctx.sub); // here\n1")
