"""The API reference has every public name, step and enum member, each with a meaning."""

import enum
import importlib
import inspect
import re
from pathlib import Path

import pytest

import rngd_jit
from docs.site import reference
from rngd_jit.language.recorder import Steps

PAGES = dict(reference.pages())
MEANINGS = {path: meaning for page in PAGES.values() for path, meaning in page.meanings.items()}


def path_of(kind, member=""):
    """Where Python itself finds the class, or its member."""
    owner = next(base for base in kind.__mro__ if not member or member in vars(base))
    return f"{owner.__module__}.{owner.__name__}.{member}".rstrip(".")


def family(kind):
    return {kind}.union(*map(family, kind.__subclasses__()))


def test_everything_in_the_reference_has_a_meaning():
    assert [path for path, meaning in MEANINGS.items() if not meaning] == [], "write their docstrings"


@pytest.mark.parametrize("name", ["rngd_jit", "rngd_jit.tools", "rngd_kernels", "rngd_kernels.ops"])
def test_every_public_name_is_in_it_with_its_members(name):
    package, wanted = importlib.import_module(name), set()
    for each in package.__all__:
        value = getattr(package, each)
        if inspect.isclass(value):
            ours = [base for base in value.__mro__ if base.__module__.startswith("rngd_")]
            names = {member for base in ours for member in vars(base) if not member.startswith("_")}
            if issubclass(value, enum.Enum):
                names.discard("alu")  # a column of the table
            wanted |= {path_of(value, member) for member in ("", *names)}
        elif inspect.isfunction(value):
            wanted.add(f"{value.__module__}.{value.__name__}")
        else:
            assert any(path.endswith(f".{each}") for path in MEANINGS), each
    assert wanted and not wanted - set(MEANINGS), "list their modules in docs/site/reference.py"


def test_every_step_is_in_it():
    assert rngd_jit.Context  # which imports all that have steps
    steps = {
        path_of(kind, name)
        for kind in family(Steps)
        for name, member in inspect.getmembers(kind)
        if getattr(member, "is_step", False)
    }
    assert len(steps) > 100 and not steps - set(MEANINGS), "list their classes in docs/site/reference.py"


def test_steps_lie_under_their_engines_and_operations_in_tables():
    engines = {part.split("\n")[0]: part for part in str(PAGES["pass"]).split("\n## ")}
    assert re.findall(r"::: \S+\.(\w+)", engines["Contraction"]) == [
        f"contract_{stage}" for stage in ("outer", "packet", "time", "lane")
    ]
    assert re.search(r"^\| `MulFxp` \| `FxpMul` \| .*`MulInt`.* \|$", str(PAGES["operations"]), re.M)


def test_the_index_names_every_page():
    index = (Path(reference.__file__).parents[1] / "reference" / "README.md").read_text(encoding="utf-8")
    titles = [str(page).splitlines()[0].removeprefix("# ") for page in PAGES.values()]
    assert re.findall(r"^\| (.+?) \|", index, re.M)[1:] == titles
