"""Schedule files in the vendor's form, written for these tests."""

import json

SLICES = 512
CONTEXTS = {"Main": ["MainContext", "VectorEngine"], "Sub": ["SubContext"], "Core": ["PeCore"]}


def step(index, tpe, begin, end, inputs=(), outputs=(), line=0, text="", util=0.0):
    contexts = ["Noop"] if begin == end and tpe == "Sub" else CONTEXTS.get(tpe, ["DmaEngine"])
    return {
        "index": str(index),
        "history": {},
        "tpe": tpe,
        "contexts": contexts,
        "lifetime": {"begin": begin, "end": end},
        "input_tensors": list(inputs),
        "output_tensors": list(outputs),
        "description": f"--> src/lib.rs:{line}:5\n\n{text}" if line else "",
        "util": {"total_util": util, "base_util": util, "efficiency": float(util > 0)},
    }


def tensor(index, kind, begin, end, address, size):
    life = {"begin": begin, "end": end, "block_begin": 0, "block_end": 0}
    place = {"address": address * SLICES, "size": size * SLICES, "physical_pages": []}
    return {"name": "", "index": str(index), "buffer_type": kind, "lifetime": life, **place, "shape": ""}


def document(steps, tensors=()):
    memory = {"total_memory": 1 << 28, "page_size": 1 << 24}
    return {"title": "Schedule", **memory, "instructions": list(steps), "tensors": list(tensors)}


def sample():
    """A table's set-up, views, a tile's control steps, and a reload after a sync."""
    steps = [
        step(0, "Sub", 0, 0, [100], [101], 3, "x.view()"),
        step(1, "DmaLoad", 1003, 1800, [102], [1], util=4 / 797),
        step(2, "Core", 1000, 1010, [], [103], 9, "y.tile(0)"),
        step(3, "Sub", 1800, 3100, [1], [2]),
        step(4, "DmaLoad", 1800, 2800, [101], [3], 4, "x.to_dm(&mut ctx.tdma)", 0.5),
        step(5, "Sub", 3100, 3400, [3], [4], 5, "ctx\n.sub\n.begin(x.view())\n.to_trf()"),
        step(6, "DmaLoad", 2800, 6000, [104], [5], 6, "w.to_dm(&mut ctx.tdma)", 0.75),
        step(7, "Main", 6000, 7000, [5, 4, 2], [6], 7, "ctx.main.commit()"),
        step(8, "Core", 7000, 7006, [6, 103], [7], 9, "y.tile(0)"),
        step(9, "Sub", 7006, 7006, [7], [8], 10, "y.reshape()"),
        step(10, "DmaStore", 7000, 7500, [8], [105], 11, "y.to_hbm(&mut ctx.tdma)", 0.01),
        step(11, "Core", 7500, 7500, [105], [106], 11, "y.to_hbm(&mut ctx.tdma)"),
        step("ExplicitSync(5)", "Core", 7500, 8100),
        step(12, "DmaLoad", 9100, 9600, [106], [9], 12, "y.to_dm(&mut ctx.tdma)", 0.01),
        step(13, "DmaStore", 9600, 10_100, [9], [107], 13, "z.to_hbm(&mut ctx.tdma)", 0.01),
        step("ExplicitSync(8)", "Core", 10_100, 10_700),
    ]
    tensors = [
        tensor(3, "Sram", 1800, 3400, 0, 64),
        tensor(4, "Trf", 3100, 7000, 0, 32 << 10),
        tensor(5, "Sram", 2800, 7000, 1024, 4096),
        tensor(6, "Sram", 6000, 7500, 0, 256),
        tensor(8, "Sram", 6500, 7500, 0, 128),
        tensor(103, "Spm", 1000, 7006, 0, 1),
    ]
    return document(steps, tensors)


def written(folder, contents, name="schedule.json"):
    (path := folder / name).write_text(json.dumps(contents, ensure_ascii=False), encoding="utf-8")
    return path
