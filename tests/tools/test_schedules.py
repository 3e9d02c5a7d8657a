"""The vendor's schedule files, in and out."""

import json
from typing import Annotated
from xml.etree import ElementTree

import pytest
from rich.cells import cell_len

import rngd_kernels as library
from examples.maxsim import maxsim
from rngd_bench.published import passes, programs
from rngd_jit import ArgumentError, HbmTensor, Timing, axes, device, i8, load_rust, m
from rngd_jit.errors import ToolError
from rngd_jit.sdk.schedule_file import MOST_BYTES
from rngd_jit.tools import diff, load_schedule, profile
from tests import paging
from tests.rust.writing import LIB
from tests.tools.schedules import document, sample, step, tensor, written
from tests.tools.test_profiling import ODD, Page

KERNELS = {
    "gemm": programs.gemm,
    "tiles": lambda: maxsim(switch=True, reuse=4, tile=1),
    "loop": lambda: paging.live_pages,
    "lookup": lambda: passes.table_lookup(57_600),
    "gather": lambda: library.embedding(64, 1024, 256),
    "softmax": lambda: library.softmax(512, 256),
    "rust": lambda: load_rust(LIB, "project"),
}


@pytest.fixture
def load(tmp_path):
    return lambda contents: load_schedule(written(tmp_path, contents))


def exported(kernel):
    return profile(kernel, "compiler").schedule()


def test_a_file_is_a_timing_with_exact_cycles(load):
    timing = load(sample())
    assert isinstance(timing, Timing)
    assert (timing.cycles, timing.band) == (10_700, (10_700, 10_700))
    assert timing.busy == {"main": 1000, "sub": 1600, "vector": 1000, "dma": 6497}
    kinds = "control setup setup load load to_trf pass control store sync load store sync"
    assert [span.kind for span in timing.spans] == kinds.split()
    assert (timing.spans[3].file, timing.spans[3].line) == ("src/lib.rs", 4)
    assert "band: exact" in str(timing)


def test_the_critical_path_follows_data_through_views_and_accounts_for_every_cycle(load):
    result = profile(load(sample()))
    assert [(result.index(s.position), s.cause, s.wait) for s in result.critical_path] == [
        ("1", "launch", 1003),
        ("4", "queue", 0),
        ("6", "queue", 0),
        ("7", "data", 0),
        ("10", "data", 0),
        ("ExplicitSync(5)", "sync", 0),
        ("12", "barrier", 1000),
        ("13", "data", 0),
        ("ExplicitSync(8)", "sync", 0),
    ]
    assert sum(line.critical_cycles for line in result.lines) == 10_700


@pytest.mark.parametrize(("address", "cause"), [(0, "memory"), (64, "order")])
def test_a_wait_that_no_data_explains(load, address, cause):
    steps = [step(1, "Main", 0, 500, [1], [2], 1, "a"), step(2, "DmaLoad", 500, 900, [9], [3], 2, "b")]
    tensors = [tensor(1, "Sram", 0, 500, 0, 64), tensor(3, "Sram", 500, 900, address, 64)]
    assert profile(load(document(steps, tensors))).critical_path[-1].cause == cause


def test_a_view_shares_its_parents_memory(load):
    peaks = profile(load(sample())).as_json()["memory"]
    assert [peaks[name]["peak"] for name in ("DM", "TRF", "VRF")] == [4096 + 256, 32 << 10, 0]


def test_types_and_fields_of_another_sdk_are_passed_on_or_over(load):
    contents = sample() | {"summary": {}}
    contents["instructions"][4] |= {"tpe": "DmaNew", "index": 4, "novel": 1, "contexts": ["NewEngine"]}
    del contents["tensors"], contents["instructions"][6]["util"]
    assert "DmaNew" in str(profile(load(contents)))
    assert load(contents).busy == load(sample()).busy


def test_a_files_text_stays_text_and_its_paths_are_not_opened(load, tmp_path):
    (tmp_path / "local.rs").write_text("something else")
    contents = sample()
    contents["instructions"][4] |= {"description": f"--> {tmp_path}/local.rs:1:1\n\n{ODD}\x1b[2J"}
    contents["instructions"][6] |= {"index": "\x1b" * 99, "description": f"--> {'긴' * 99}\x1b:1:1\n\n"}
    timing = load_schedule(written(tmp_path, contents, "$a$ <b>.json"))
    result = profile(timing)
    for text in (str(result), str(diff(timing, load(sample())))):
        assert ODD in text
        assert max(map(cell_len, text.split("\n"))) <= 100
    assert "\x1b" not in f"{result}{timing}{diff(timing, load(sample()))}"
    assert "something else" not in f"{result}{result.chrome_trace()}"
    assert set(Page(result._repr_html_()).tags) == {"table", "caption", "thead", "tbody", "tr", "th", "td"}
    assert "$a$ <b>.json" in "".join(ElementTree.fromstring(result.plot().encoded("svg")).itertext())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(load, tmp_path, encoding):
    clean = load(sample())
    (path := tmp_path / "schedule.json").write_text(json.dumps(sample(), indent=2), encoding, newline="\r\n")
    assert load_schedule(str(path)) == clean


def test_a_file_cut_anywhere_is_said_to_be(tmp_path):
    contents = document([step(1, "Main", 0, 9, [1], [2], 1, 'é "\x01', 1e-9)]) | {"fingerprint": None}
    data = written(tmp_path, contents).read_bytes()
    for size in range(1, len(data)):
        (path := tmp_path / "cut.json").write_bytes(data[:size])
        with pytest.raises(ToolError, match=f"cut.json is cut short: it ends after {size} bytes"):
            load_schedule(path)


def edited(**fields):
    return json.dumps(document([step(1, "Main", 0, 9) | fields])).encode()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"error: no such function", "not valid JSON .*line 1"),
        (b'{"a": 1,, "b": 2}', "not valid JSON .*column 9"),
        (b"\x89PNG\r\n\x1a\n", "not text"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[1]", r"it is \[1\], not an object"),
        (b'{"traceEvents": []}', 'it has no "instructions"'),
        (b'{"instructions": []}', "no instructions that take any time"),
        (b'{"instructions": [3]}', r"instructions\[0\] is 3, not an object"),
        (edited(lifetime={"begin": 5, "end": 4}), r"instructions\[0\] ends at 4, before it begins"),
        (edited(lifetime={"begin": "0", "end": 4}), r"lifetime.begin is '0', not a whole number"),
        (edited(lifetime={"begin": 0, "end": 10**400}), "not a whole number"),
        (edited(util={"total_util": float("nan")}), "total_util is nan"),
        (edited(input_tensors=[{}]), "input_tensors is"),
        (edited(tpe=None), 'has no "tpe"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_schedule_is_refused_with_the_cause(tmp_path, data, cause):
    (path := tmp_path / "bad.json").write_bytes(data)
    with pytest.raises(ToolError, match=f"bad.json .*{cause}"):
        load_schedule(path)


def test_a_file_that_is_too_large_missing_or_a_folder(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(4 * MOST_BYTES)
    for name, cause in (
        ("big.json", "limit .* is 128 MiB"),
        ("no.json", "no schedule file"),
        ("", "directory"),
    ):
        with pytest.raises(ToolError, match=cause):
            load_schedule(tmp_path / name)


def test_an_estimate_is_not_a_schedule():
    with pytest.raises(ArgumentError, match="pass its kernel"):
        profile(programs.add().estimate())


def test_our_export_has_their_meanings():
    contents = exported(programs.gemm())
    store = next(each for each in contents["instructions"] if each["tpe"] == "DmaStore")
    cycles = store["lifetime"]["end"] - store["lifetime"]["begin"]
    assert store["util"]["total_util"] == pytest.approx(
        386 / cycles
    )  # as in the vendor's file of this kernel
    assert {each["util"]["total_util"] for each in contents["instructions"] if "Dma" not in each["tpe"]} == {
        0
    }
    listed = {each["name"]: each for each in contents["tensors"]}
    assert str(store["output_tensors"][0]) not in {each["index"] for each in listed.values()}
    space = "Chip: 1, Cluster: 1 # 2, Slice: (I / 32, J / 32)"
    assert listed["weights"]["shape"] == f"MappingShape[{space}, Lane: J % 8, Element: (J / 8 % 4, K)]"
    assert listed["weights"]["size"] == 16 << 20
    assert contents["instructions"][-1]["index"].startswith("ExplicitSync(")


def test_a_description_is_the_start_of_the_chain_and_all_of_its_text():
    (fill,) = (each for each in exported(KERNELS["rust"]())["instructions"] if each["tpe"] == "Sub")
    place, blank, *chain = fill["description"].split("\n")
    file, line, column = place.removeprefix("--> ").rsplit(":", 2)
    with open(file, encoding="utf-8") as source:
        assert source.readlines()[int(line) - 1][int(column) - 1 :] == "ctx\n"
    assert (blank, chain[:2], chain[-1]) == ("", ["ctx", ".sub"], ".to_trf()")


@pytest.mark.parametrize("name", KERNELS)
def test_our_export_reads_back(load, name):
    kernel = KERNELS[name]()
    ours, read = kernel.estimate("compiler"), load(exported(kernel))
    assert [(s.kind, s.begin, s.end) for s in read.spans] == [(s.kind, s.begin, s.end) for s in ours.spans]
    assert [s.queues for s in read.spans[:-1]] == [s.queues for s in ours.spans[:-1]]
    result = profile(read)
    assert sum(s.wait + s.cycles for s in result.critical_path) == read.cycles == ours.cycles
    assert result.peaks["DM"]["top"] == profile(kernel).peaks["DM"]["top"]
    for difference in (diff(kernel, read), diff(read, kernel), diff(read, read)):
        assert (difference.changes, difference.reordered) == ((), False)


def test_a_loop_is_one_row_however_the_file_numbers_its_rounds(load):
    contents = exported(paging.every_page)
    assert len(contents["tensors"]) == 2 * 6
    assert "pass x 6" in str(profile(load(contents)))
    for at, each in enumerate(contents["instructions"][:-1]):
        each["index"] = str(at)
    pairs = diff(paging.every_page, load(contents)).pairs
    assert [(pair.kind, pair.after.times) for pair in pairs] == [("same", 6)] * 3 + [("same", 1)]


def test_instructions_are_paired_by_the_flow_of_data_when_order_and_source_differ(load):
    kernel, contents = programs.gemm(), exported(programs.gemm())
    steps = contents["instructions"]
    first, second = (each for each in steps if each["tpe"] == "DmaLoad")
    begin, cycles = (
        first["lifetime"]["begin"],
        [e["lifetime"]["end"] - e["lifetime"]["begin"] for e in (first, second)],
    )
    second["lifetime"] = {"begin": begin, "end": begin + cycles[1] - 7}
    first["lifetime"] = {"begin": begin + cycles[1], "end": begin + sum(cycles)}
    for at, each in enumerate(steps[:-1]):
        each["description"] = f"--> src/other.rs:{at + 1}:1\n\nrust{at}()"
    result = diff(kernel, load(contents))
    (change,) = result.changes
    assert (change.kind, change.before.cycles - change.after.cycles, result.reordered) == ("retimed", 7, True)


def test_two_files_with_an_edit_between_them(load):
    old, contents = load(sample()), sample()
    del contents["instructions"][12:14]
    contents["instructions"][6]["description"] = "--> src/lib.rs:4:5\n\nw.to_dm(&mut ctx.tdma)"
    contents["instructions"][4]["description"] = "--> src/lib.rs:3:5\n\nx.to_dm(&mut ctx.tdma)"
    contents["instructions"][7]["description"] += "\n.cast()"
    result = diff(old, load(contents))
    found = [(change.kind, change.before.kind, change.before.begin) for change in result.changes]
    assert found == [("changed", "pass", 6000), ("removed", "sync", 7500), ("removed", "load", 9100)]
    assert "  + .cast()" in str(result)
    assert result.control == (16, 16)


def test_beside_a_schedule_the_default_model_is_the_compilers(load):
    kernel, read = programs.add(), load(sample())
    assert diff(kernel, read).before.model == "compiler"
    assert diff(kernel, read, model="silicon").before.cycles == kernel.estimate().cycles
    assert diff(kernel, kernel).before.model == "silicon"


def test_an_unevidenced_span_is_marked_and_every_total_has_its_band():
    S, W = axes(S=512, W=256)

    @device()
    def over_pcie(ctx, x: Annotated[HbmTensor, i8, m[S, W]]):
        return x.to_hbm(ctx.pdma, m[S, W])

    result = profile(over_pcie)
    assert "copy?" in str(result)
    assert "rests on no evidence" in str(result)
    assert not result.as_json()["spans"][0]["has_evidence"]
    assert "band: {:,} to {:,} cycles".format(*result.timing.band) in str(result)
