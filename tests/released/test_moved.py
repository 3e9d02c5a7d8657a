from importlib import import_module

import pytest

from rngd_jit._moved import MOVED


@pytest.mark.parametrize(("old", "new"), MOVED.items())
def test_a_moved_module_is_the_same_under_its_old_name(old, new):
    module = import_module(old)
    package, _, name = old.rpartition(".")
    assert module is import_module(new) is getattr(import_module(package), name)
    assert module.__spec__.name == new


def test_the_modules_of_a_moved_package_move_with_it():
    assert import_module("rngd_kernels.cases.int8") is import_module("rngd_bench.cases.int8")
    with pytest.raises(ModuleNotFoundError):
        import_module("rngd_kernels.cases.absent")
