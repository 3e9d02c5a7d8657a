"""A failure says whether the kernel changed or the model did."""

import json
import pickle
import shutil
from pathlib import Path

import attrs
import pytest

import rngd_jit
from rngd_jit.testing import baseline, identity
from rngd_jit.timing import MODELS
from tests import paging
from tests.cli.sample_kernels import copy

TESTS = """
import attrs
import pytest
from rngd_jit.timing import MODELS
from tests.cli.sample_kernels import copy

MODEL = MODELS[{model!r}]
MODEL = attrs.evolve(MODEL, launch_cycles=MODEL.launch_cycles + {slower})

@pytest.mark.parametrize(("name", "times"), {kernels!r}.items())
def test_cycles(rngd_baseline, name, times):
    rngd_baseline.check(name, copy(times=times).estimate(MODEL))
"""
RELEASED = {
    "entries": {
        "a": {"cycles": 1000, "macs": 0, "model": "a field of the user's", "kernel": ["another"]},
        "gone": {"cycles": 7, "macs": 56},
    },
    "owner": "kept too",
    "version": 1,
}


@pytest.fixture
def file(pytester):
    pytester.makeini("[pytest]")
    return pytester.path / "rngd_baseline.json"


@pytest.fixture
def run(pytester, file):
    def run(*options, slower=0, model="silicon", **kernels):
        pytester.makepyfile(test_kernels=TESTS.format(kernels=kernels, slower=slower, model=model))
        return pytester.runpytest("-p", "no:benchmark", "-p", "no:hypothesispytest", *options)

    return run


@pytest.mark.parametrize(
    ("change", "lines"),
    [
        ({"a": 2}, ["*The kernel has changed; the timing model is the same*", "*pytest --rngd-update"]),
        ({"a": 1, "slower": 9}, ["*model has changed*; the kernel is the same.", "*--rngd-update-model*"]),
        ({"a": 2, "slower": 9}, ["*model has changed*and so have*another plan*", "*before the edit*"]),
        ({"a": 1, "model": "compiler"}, ["*entry is of the silicon model*now gives the compiler model*"]),
    ],
)
def test_a_failure_names_its_cause_and_what_to_run(run, change, lines):
    run("--rngd-update", a=1).assert_outcomes(passed=1)
    result = run(**change)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(lines)


def test_updating_for_a_model_does_not_let_a_changed_kernel_through(run, file):
    run("--rngd-update", a=1, b=1)
    before = baseline.read(file)
    run("--rngd-update-model", slower=9, a=1, b=2, new=1).assert_outcomes(passed=1, failed=2)
    after = baseline.read(file)
    assert (after["a"].cycles, after["b"], len(after)) == (before["a"].cycles + 9, before["b"], 2)
    run(slower=9, a=1).assert_outcomes(passed=1)


def test_a_version_1_file_opens_whole_and_its_failures_blame_the_model(run, file):
    file.write_text(text := json.dumps(RELEASED))
    assert baseline.read(file) == {"a": baseline.Entry(1000, 0), "gone": baseline.Entry(7, 56)}
    for options in ([], ["--rngd-update-model"]):
        result = run(*options, a=1)
        result.assert_outcomes(failed=1)
        result.stdout.fnmatch_lines(["*The timing model has changed since*", "*pytest --rngd-update.*"])
    assert file.read_text() == text


def test_migration_loses_no_entry_and_no_field(run, file):
    file.write_text(json.dumps(RELEASED))
    run("--rngd-update", a=1).assert_outcomes(passed=1)
    document = json.loads(file.read_text())
    assert set(document["entries"]["a"].pop("rngd_jit")) == {"model", "revision", "kernel"}
    renewed = RELEASED["entries"]["a"] | {"cycles": copy().estimate().cycles}
    assert document == RELEASED | {"version": 2, "entries": RELEASED["entries"] | {"a": renewed}}
    run(gone=1).stdout.fnmatch_lines(["*The timing model has changed since*"])


def test_a_kernels_digest_ignores_the_model_and_labels_but_not_its_work_or_scalars():
    def digest(kernel, *arguments):
        return identity.provenance(kernel.estimate(*arguments)).kernel

    assert digest(copy()) == digest(copy(label="other"), "compiler") != digest(copy(rngd_jit.i16))
    assert digest(paging.live_pages, "silicon", {"live": 2}) != digest(paging.live_pages)


def test_a_kernels_digest_sees_which_tensor_is_read():
    def storing(which):
        def body(ctx, x, n, out):
            loaded = [paging.load(ctx, x, 0) for _ in range(2)]
            for page in range(2):
                paging.store(ctx, loaded[page ^ which], out, page)

        return identity.provenance(paging.kernel_of(body).estimate()).kernel

    assert storing(0) == storing(0) != storing(1)


def test_the_revision_follows_the_models_code_and_constants_but_not_line_endings(tmp_path):
    def revised(name, edit):
        package = tmp_path / name
        shutil.copytree(Path(rngd_jit.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
        edit(package)
        return identity.revision(model, package)

    def rewriting(file, old, new):
        return lambda package: (package / file).write_bytes((package / file).read_bytes().replace(old, new))

    model = MODELS["compiler"]
    same = revised("same", lambda package: None)
    assert revised("windows", rewriting("timing/dma.py", b"\n", b"\r\n")) == same
    assert revised("report", rewriting("reports/plot.py", b"def ", b"def  ")) == same
    assert revised("order", rewriting("compiler/scheduler.py", b"max(", b"min(")) != same
    assert identity.revision(attrs.evolve(model, launch_cycles=1)) != identity.revision(model)


def test_a_timing_still_pickles_and_then_has_no_digests():
    timing = pickle.loads(pickle.dumps(paging.live_pages.estimate()))
    assert identity.provenance(timing) == ("silicon", "", "")
