"""An emulator of FuriosaAI's RNGD accelerator: exact values and modelled cycles, with no card."""

import importlib as _importlib
import importlib.util as _util
import sys as _sys
import typing as _typing

from rngd_jit._moved import Importer as _Importer

_sys.meta_path.insert(0, _Importer())

if _typing.TYPE_CHECKING:
    from rngd_jit._public import *  # noqa: F403
    from rngd_jit.language import *  # noqa: F403
else:
    # The names load on first use, so that `rngd-jit --help` waits for neither them nor NumPy.

    def __getattr__(name):
        if name.isidentifier() and not name.startswith("__") and _util.find_spec(f"{__name__}.{name}"):
            return _importlib.import_module(f"{__name__}.{name}")
        public = _importlib.import_module(f"{__name__}._public")
        if name != "__all__" and name not in public.__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(public, name)
        return value

    def __dir__():
        return sorted({*globals(), *__getattr__("__all__")})
