import json
from html.parser import HTMLParser
from itertools import pairwise
from typing import Annotated
from xml.etree import ElementTree

import attrs
import pydot
import pytest
from rich.cells import cell_len

from examples.maxsim import maxsim
from rngd_bench.published import figures
from rngd_jit import ArgumentError, HbmTensor, axes, device, i8, m
from rngd_jit.timing import Span
from rngd_jit.tools import disasm, graph, profile
from rngd_kernels import gemv

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pydot.dot_parser")

TUNED = maxsim(switch=True, reuse=4, tile=1)
ODD = '$\\x$ <b>[red]"&lt;\\'
S, W = axes(S=512, W=256)


def round_trips(label="trip", count=2):
    def trips(ctx, x: Annotated[HbmTensor, i8, m[S, W]]):
        for _ in range(count):
            with ctx.span(label):
                x = x.to_dm(ctx.tdma, m[S / 256], m[S % 256], m[W]).to_hbm(ctx.tdma, m[S, W])  # <i>"$a$"
        return x

    trips.__name__ = label
    return device()(trips)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.filterwarnings("ignore:.*comes from unpad")  # some figures are of work that no SDK can spell
@pytest.mark.parametrize("model", ["silicon", "compiler"])
def test_the_critical_path_accounts_for_every_cycle(model):
    for kernel in (TUNED, maxsim(), round_trips(), *(figure.kernel() for figure in figures()[::3])):
        result = profile(kernel, model)
        path = result.critical_path
        assert sum(step.wait + step.end - step.begin for step in path) == result.timing.cycles
        assert all(step.wait >= 0 for step in path)
        assert sum(line.critical_cycles for line in result.lines) == result.timing.cycles
        assert (path[0].cause, path[-1].cause) == ("launch", "sync")


def test_hidden_work_is_off_the_path_and_a_reload_is_a_wait():
    slow = profile(maxsim())
    path = [(slow.spans[step.position].kind, step.cause) for step in slow.critical_path]
    assert path[1:-1] == [("load", "queue"), ("pass", "data"), ("store", "data")]
    assert [step.wait for step in profile(round_trips(), "compiler").critical_path] == [1003, 0, 1600, 0, 0]


def test_the_roofline_counts_replicated_bytes():
    docs, query, scores = 4096 * 128 * 256, 256 * 256, 4096 * 256 * 4
    assert profile(maxsim()).roofline[:3] == (docs * 256, docs + 512 * query + scores, 512 * 512)
    assert profile(TUNED).roofline.hbm_bytes == docs + 2 * query + scores


@pytest.mark.parametrize(("make", "roof"), [(lambda: gemv(4096, 4096), "HBM"), (lambda: TUNED, "MAC")])
def test_every_form_names_the_roof_that_a_kernel_is_under(make, roof):
    result = profile(make())
    macs, moved, peak, bandwidth = result.roofline
    share = {"MAC": macs / peak, "HBM": moved / bandwidth}[roof] / result.timing.cycles
    assert share > 0.4
    assert f"kernel: {share:.0%} of the {roof} roof".encode() in result.plot().encoded("svg")
    (line,) = (line for line in str(result).split("\n") if line.endswith(" roof"))
    assert f"{share:.0%} of" in line
    assert line.endswith(f"under the {roof} roof")
    document = result.as_json()["roofline"]
    assert (document["roof"], document["share_of_roof"]) == (roof, pytest.approx(share))


def test_json_has_the_fields_of_timing():
    timing, document = TUNED.estimate(), json.loads(json.dumps(profile(TUNED).as_json()))
    for name in ("kernel", "model", "cycles", "ticks", "macs", "mac_per_ns", "busy"):
        assert document[name] == getattr(timing, name)
    public = {name for name in attrs.fields_dict(Span) if not name.startswith("_")}
    assert set(document["spans"][0]) == {*public, "cycles", "ticks", "limit"}
    assert document["band"] == list(timing.band)
    assert document["regions"]["score"]["cycles"] == timing.regions["score"].cycles
    assert document["models"]["compiler"]["cycles"] == TUNED.estimate("compiler").cycles


def test_the_trace_has_a_track_for_each_cluster_and_queue_and_counts_memory():
    events = profile(TUNED).chrome_trace()["traceEvents"]
    tracks = {(e["pid"], e["args"]["name"]): e["tid"] for e in events if e["name"] == "thread_name"}
    for cluster in (1, 2):
        for queue, busy in TUNED.estimate().busy.items():
            bars = [e for e in events if e["ph"] == "X" and e["tid"] == tracks[cluster, queue]]
            assert round(sum(bar["dur"] for bar in bars) * 1000) == busy
            assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-9 for a, b in pairwise(bars))
    held = [e["args"]["bytes a slice"] for e in events if e["name"] == "TRF" and e["pid"] == 1]
    assert held == [0, 65536, 0, 0]


def test_the_schedule_has_the_vendors_fields():
    schedule = profile(maxsim(), "compiler").schedule()
    assert (schedule["total_memory"], schedule["page_size"]) == (268_435_456, 16_777_216)
    steps = {step["tpe"]: step for step in schedule["instructions"]}
    assert {name: step["contexts"] for name, step in steps.items()} == {
        "DmaLoad": ["DmaEngine"],
        "DmaStore": ["DmaEngine"],
        "Sub": ["SubContext"],
        "Main": ["MainContext", "VectorEngine"],
        "Core": ["PeCore"],
    }
    inputs = [schedule["tensors"][index] for index in steps["Main"]["input_tensors"]]
    assert [(t["buffer_type"], t["size"]) for t in inputs] == [("Sram", 512 << 18), ("Trf", 512 << 16)]
    assert all(t["lifetime"]["end"] == steps["Main"]["lifetime"]["end"] for t in inputs)


def test_the_listing_is_one_line_an_instruction_among_comments():
    lines = disasm(TUNED, lineinfo=True).split("\n")
    assert [line for line in lines if line[0] != "#"] == str(TUNED.trace()).split("\n")
    assert "query.to_dm(" in lines[0]
    assert "# dma: 9 load, 8 store, 1 sync" in lines
    assert ["#", "TRF", "65,536", "65,536", "100%", "65,536"] in [line.split() for line in lines]


def test_the_graph_marks_the_critical_path():
    (parsed,) = pydot.graph_from_dot_data(graph(maxsim()))
    edges = {(e.get_source(), e.get_destination()): bool(e.get("color")) for e in parsed.get_edges()}
    assert {ends for ends, red in edges.items() if red} == set(pairwise(["n0", "n2", "n3", "n4", "n5"]))
    assert {("n0", "n1"), ("n1", "n3")} < set(edges)


def test_long_programs_and_labels_fit_100_columns():
    kernel = round_trips("긴" * 150 + "\x1b[31m\n", count=30)
    result = profile(kernel)
    for text in (str(result), result.report(full=True), disasm(kernel, lineinfo=True, wrap=True)):
        assert max(map(cell_len, text.split("\n"))) <= 100
        assert "\x1b" not in text
    assert "the 20 costliest of 61" in str(result)
    assert result.report(full=True).count(" store ") == 60


def test_names_stay_text():
    kernel = round_trips(ODD)
    result = profile(kernel)
    assert str(result).count(ODD) == 2
    for shown in (result, kernel.estimate(), kernel.trace()):
        page = Page(shown._repr_html_())
        assert set(page.tags) == {"table", "caption", "thead", "tbody", "tr", "th", "td"}
        assert page.text.count(ODD) >= 2
    texts = list(ElementTree.fromstring(result.plot().encoded("svg")).itertext())
    assert sum(text.startswith(ODD[:12]) for text in texts) == 2
    (parsed,) = pydot.graph_from_dot_data(graph(kernel))
    assert parsed.get_node("n0")[0].get("label").endswith(r'\n$\\x$ <b>[red]\"&amp;lt;\\"')


def test_a_kernel_that_does_nothing_has_every_view():
    result = profile(round_trips(count=0))
    assert [step.cause for step in result.critical_path] == ["launch"]
    assert result.schedule()["tensors"] == []
    assert "0 B of HBM traffic" in str(result)
    assert result.plot()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("tool", [disasm, graph, profile])
def test_a_factory_is_not_a_kernel(tool):
    with pytest.raises(ArgumentError, match="not a function"):
        tool(maxsim)
