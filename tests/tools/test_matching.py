from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rngd_jit.analysis import matching

TEXTS = st.text("abcd", max_size=30)


def longest(old, new):
    row = [0] * (len(new) + 1)
    for item in old:
        above, row = row, [0]
        for at, other in enumerate(new):
            row.append(above[at] + 1 if item == other else max(above[at + 1], row[-1]))
    return row[-1]


def kept(old, new):
    """How many are paired, once it is seen that the parts cover both in order."""
    parts = list(matching.runs(old, new))
    for side, items in ((1, old), (2, new)):
        assert [item for part in parts for item in items[part[side]]] == list(items)
        assert all(a[side].stop == b[side].start for a, b in pairwise(parts))
    assert all(old[ours] == new[theirs] for equal, ours, theirs in parts if equal)
    return sum(len(old[ours]) for equal, ours, _ in parts if equal)


@given(TEXTS, TEXTS)
def test_as_much_is_paired_as_can_be(old, new):
    assert kept(old, new) == longest(old, new)


@given(TEXTS, TEXTS)
def test_windows_lose_no_item(old, new):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matching, "WINDOW", 4)
        assert kept(old, new) <= longest(old, new)
        assert kept(old, old) == len(old)


def test_scattered_edits_to_a_long_loop_leave_the_rest_paired():
    old = ["load", "pass", "store"] * 20_000
    new = [each for at, item in enumerate(old) for each in (item, "load", "new")[: 1 if at % 1000 else 3]]
    assert kept(old, new) > 0.999 * len(old)


def test_the_work_is_linear(monkeypatch):
    compared, editops = [], matching.LCSseq.editops
    monkeypatch.setattr(matching, "WINDOW", 64)
    monkeypatch.setattr(
        matching.LCSseq, "editops", lambda a, b: compared.append(len(a) * len(b)) or editops(a, b)
    )

    def work(count):
        compared.clear()
        kept("ab" * count, "aab" * count)
        return sum(compared)

    assert work(10_000) < 11 * work(1000)
