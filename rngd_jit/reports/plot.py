"""A profile as a picture: the timeline, the memory in use, and the roofline."""

from __future__ import annotations

from operator import itemgetter
from typing import Any

from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, LogLocator, PercentFormatter, StrMethodFormatter

from rngd_jit import figures
from rngd_jit.analysis.profile import Analysis
from rngd_jit.isa.memory import ON_CHIP
from rngd_jit.reports.lines import clip
from rngd_jit.text import printable
from rngd_jit.timing.report import band_text, counted

_COLOURS = {
    "load": "#4c8fd1",
    "store": "#8e6bbf",
    "pass": "#3fa56f",
    "to TRF or VRF": "#e9a82f",
    "setup": "#d17a9c",
    "other": "#999",
}
_GROUPS = {
    "gather": "load",
    "scatter": "store",
    "to_trf": "to TRF or VRF",
    "to_vrf": "to TRF or VRF",
    "to_spm": "setup",
}
_CRITICAL = "#c1121f"
_LABELS = 8
"""The longest `ctx.span`s, and the longest rolled loops, get a row each."""
_THINNEST_OUTLINE = 0.004
"""Of the run. A white edge would hide a shorter bar."""
_HEADROOM = 0.25
"""Above the roofs, for the legend, as a share of the height below."""
_TIGHT: dict[str, Any] = {"frameon": False, "columnspacing": 1, "handlelength": 1.2, "handletextpad": 0.5}
"""A legend that is wider than the timeline would squeeze it."""

Bars = list[tuple[int, int, str]]


class Picture(Figure):
    def encoded(self, file_format: str) -> bytes:
        return figures.encoded(self, file_format)

    def _repr_png_(self) -> bytes:
        """Jupyter shows a plain `Figure` only once pyplot has been imported."""
        return self.encoded("png")


def _rows(profile: Analysis) -> dict[tuple[int, str], Bars]:
    """A cluster's vector engine has a row only if it is used."""
    rows: dict[tuple[int, str], Bars] = {
        (at, queue): [] for at in range(len(profile.timing.clusters)) for queue in profile.used_queues
    }
    for span in profile.spans:
        colour = _COLOURS.get(_GROUPS.get(span.kind, span.kind), _COLOURS["other"])
        for at, (begin, end) in span.clusters.items():
            for queue in span.queues:
                rows[at, queue].append((begin, end, colour))
    return {key: bars for key, bars in rows.items() if bars or key[1] != "vector"}


def _tracks(profile: Analysis) -> list[tuple[str, Bars]]:
    regions = sorted(profile.timing.regions.items(), key=lambda item: -item[1].cycles)[:_LABELS]
    regions.sort(key=lambda item: item[1].begin)
    loops = sorted(
        sorted(profile.loops.items(), key=lambda item: -item[0].cycles)[:_LABELS], key=itemgetter(0)
    )
    return [
        *((f"{profile.cluster_names[at]} {queue}", bars) for (at, queue), bars in _rows(profile).items()),
        *((counted(f"loop, line {at.line}", at.rounds), [(r.begin, r.end, "#8a94a3")]) for at, r in loops),
        *((clip(printable(name), 20), [(r.begin, r.end, "#c9ced6")]) for name, r in regions),
    ]


def _timeline(axes: Axes, tracks: list[tuple[str, Bars]], profile: Analysis) -> None:
    cycles = profile.timing.cycles
    for row, (_, bars) in enumerate(tracks):
        axes.broken_barh(
            [(begin, end - begin) for begin, end, _ in bars],
            (row - 0.38, 0.76),
            facecolors=[colour for *_, colour in bars],
            edgecolors="white",
            linewidths=[0.6 * (end - begin > _THINNEST_OUTLINE * cycles) for begin, end, _ in bars],
        )
    rows = {name: row for row, (name, _) in reversed(list(enumerate(tracks)))}
    path = profile.critical_path
    names, issues = profile.cluster_names, profile.issues
    under = [rows[f"{names[step.cluster]} {issues[step.position].first.queue}"] + 0.38 for step in path]
    axes.hlines(under, [step.begin for step in path], [step.end for step in path], color=_CRITICAL, lw=2)
    axes.set_yticks(range(len(tracks)), [name for name, _ in tracks], parse_math=False)
    axes.set(xlim=(0, cycles), ylim=(len(tracks) - 0.4, -0.6))
    axes.tick_params(labelbottom=False)
    keys: list[Artist] = [Patch(color=colour, label=name) for name, colour in _COLOURS.items()]
    keys.append(Line2D([], [], color=_CRITICAL, lw=2, label="critical path"))
    axes.legend(handles=keys, ncols=len(keys), loc="lower left", bbox_to_anchor=(0, 1), **_TIGHT)


def _memory(axes: Axes, profile: Analysis) -> None:
    uses = [profile.memory(at) for at in range(len(profile.timing.clusters))]
    cluster = max(range(len(uses)), key=lambda at: max(held for _, held in uses[at]["DM"]))
    used = [memory for memory in ON_CHIP if memory.name in uses[cluster]]
    for memory, style in zip(used, ("-", "--", ":", "-."), strict=False):
        times, held = zip(*uses[cluster][memory.name], strict=True)
        axes.step(times, [n / memory.capacity for n in held], style, where="post", label=memory.name)
    axes.set(ylim=(-0.04, 1.08), ylabel=f"memory in use,\n{profile.cluster_names[cluster]}")
    axes.set_xlabel("cycles of 1 ns (a tick is half a cycle)")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.legend(ncols=len(used), loc="lower left", bbox_to_anchor=(0, 1), frameon=False, borderpad=0)


def _roofline(axes: Axes, profile: Analysis) -> None:
    macs, moved, peak, bandwidth = profile.roofline
    name, share = profile.roofline.roof(profile.timing.cycles)
    if not macs or not moved:
        # One roof alone applies, so there is no intensity to plot.
        unit, roof = ("MAC/ns", peak) if macs else ("HBM B/ns", bandwidth)
        labels = [f"kernel: {share:.0%}", f"{name} roof"]
        axes.bar(labels, [share * roof, roof], color=[_CRITICAL, "#555"])
        title = "no HBM traffic" if macs else "no contraction" if profile.is_modelled else "HBM traffic"
        axes.set(ylabel=unit, title=title)
        return
    intensity, ridge, rate = macs / moved, peak / bandwidth, profile.timing.mac_per_ns
    left, right = min(intensity, ridge) / 8, max(intensity, ridge) * 8
    axes.loglog([left, ridge, right], [left * bandwidth, peak, peak], color="#555", label="HBM and MAC roofs")
    axes.plot(intensity, rate, "o", color=_CRITICAL, label=f"kernel: {share:.0%} of the {name} roof")
    axes.set(xlabel="MACs per byte of HBM traffic", ylabel="MAC/ns", xlim=(left, right), title="roofline")
    bottom = min(rate / 3, left * bandwidth)
    axes.set_ylim(bottom, peak * (peak / bottom) ** _HEADROOM)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(EngFormatter())
    axes.tick_params(which="minor", labelbottom=False, labelleft=False)
    axes.legend(loc="upper left", frameon=False, handlelength=1.2)


def figure(profile: Analysis) -> Picture:
    timing, tracks = profile.timing, _tracks(profile)
    height = 0.22 * len(tracks)
    with rc_context({"font.size": 9, "text.usetex": False}):
        picture = Picture(figsize=(11, height + 2.7), layout="constrained")
        grid = picture.add_gridspec(2, 2, width_ratios=(3, 1.1), height_ratios=(height, 1))
        timeline = picture.add_subplot(grid[0, 0])
        _timeline(timeline, tracks, profile)
        _memory(picture.add_subplot(grid[1, 0], sharex=timeline), profile)
        _roofline(picture.add_subplot(grid[:, 1]), profile)
        title = f"{clip(printable(timing.kernel), 50)}: {timing.cycles:,} cycles, {timing.ticks:,} ticks"
        picture.suptitle(
            f"{title} ({printable(profile.title)})\nband: {band_text(timing)}",
            parse_math=False,
            fontweight="bold",
        )
    return picture
