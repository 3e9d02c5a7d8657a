"""Arrays in `.npy`, `.npz` and `.safetensors` files. Nothing here loads a pickle."""

from __future__ import annotations

import io
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from rngd_jit.dtypes import DType, bf16, f4e2m1, f8e4m3, f8e5m2, i4
from rngd_jit.errors import Location, ToolError, UsageError, warn
from rngd_jit.files import check_target
from rngd_jit.runtime.values import Array

SUFFIXES = (".npy", ".npz", ".safetensors")
_EIGHT_BIT_FLOATS = {"F8_E4M3": f8e4m3, "F8_E5M2": f8e5m2}
_DAMAGE = (
    ValueError,
    EOFError,
    SyntaxError,
    RuntimeError,
    TypeError,
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    safetensors.SafetensorError,
)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(f"cannot read {path}: {error.strerror or error}") from None
    except MemoryError as error:
        raise ToolError(f"cannot read {path}: {error}") from None
    except _DAMAGE as error:
        if "Object arrays" in str(error):
            problem = "holds pickled Python objects, which are never loaded; save an array of numbers"
        elif "pickle" in str(error):
            problem = "is not in NumPy's format, and a pickle is never loaded; write it with numpy.save"
        elif "f1'" in str(error):
            problem = "holds f8e5m2, which NumPy cannot read back; save it as float32, or in .safetensors"
        else:
            problem = f"is cut short, damaged or not a {path.suffix} file: {error}"
        raise ToolError(f"{path} {problem}") from None


def names_in(path: Path) -> list[str] | None:
    """The names of a file's arrays; None for a file of one array, which has no name."""
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"{path}: arrays are read from {', '.join(SUFFIXES)} files, and never from a pickle")
    with _reading(path), path.open("rb") as file:
        if path.suffix.lower() == ".safetensors":
            with safetensors.safe_open(path, "numpy") as tensors:
                return list(tensors.keys())
        if file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX:
            return None
        file.seek(0)
        with np.load(file, allow_pickle=False) as archive:
            if any(name.endswith(".pkl") for name in archive.files):
                raise ValueError("an archive of pickles")
            return list(archive.files)


def read(path: Path, name: str | None, dtype: DType) -> Array:
    """One of `names_in(path)`, for a tensor of `dtype`. The other arrays are not looked at."""
    return read_with_note(path, name, dtype)[0]


def read_with_note(path: Path, name: str | None, dtype: DType) -> tuple[Array, str]:
    """The same, and a remark for a report if the array's type had to be assumed."""
    with _reading(path), path.open("rb") as file:
        if name is not None and path.suffix.lower() == ".safetensors":
            array = _read_safetensor(path, name)
        else:
            loaded = np.load(file, allow_pickle=False)
            array = np.asarray(loaded if name is None else loaded[name])
    if array.dtype.type is np.void and not array.dtype.names:
        return _typed(array, dtype, path, name), f" (names no type; read as {dtype})"
    if array.dtype.kind == "u" and dtype.is_float and _has_bits_of(array, dtype):
        raise ToolError(
            f"{path} holds {array.dtype.name}, which could be numbers or the bits of {dtype}; save "
            f".astype(float32) for numbers, or .view(ml_dtypes.{dtype.numpy.name}).astype(float32) for bits"
        )
    return array, ""


def _has_bits_of(array: Array, dtype: DType) -> bool:
    """Whether it could hold a type that NumPy lacks."""
    return dtype.numpy.type.__module__ != "numpy" and array.dtype.itemsize == dtype.numpy.itemsize


def _typed(array: Array, dtype: DType, path: Path, name: str | None) -> Array:
    """`numpy.save` keeps the bits of the types of ml_dtypes, but not their names."""
    untyped = f"{'this file' if name is None else repr(name)} names no type"
    remedy = f"save .astype({'float32' if dtype.is_float else 'int32'}) instead"
    if not _has_bits_of(array, dtype) or (dtype.bits < 8 and (array.view(np.uint8) >> dtype.bits).any()):
        raise ToolError(f"{path}: {untyped}, and its {array.itemsize} B values are not {dtype}; {remedy}")
    if array.itemsize == 1:  # many types have one byte, and only bf16 has two
        warn(
            f"{untyped}, so its bytes were read as {dtype} ({dtype.numpy.name}). If they are of another "
            f"type, the values are wrong; {remedy}",
            Location(str(path), 0),
        )
    return array.view(dtype.numpy)


def _read_safetensor(path: Path, name: str) -> Array:
    with safetensors.safe_open(path, "numpy") as tensors:
        kind = tensors.get_slice(name).get_dtype()
        if kind == "BF16":
            host = bf16.numpy  # which teaches NumPy the name that safetensors asks it for
            return np.asarray(tensors.get_tensor(name), host)
        if not kind.startswith(("F4", "F6_", "F8_")):
            return np.asarray(tensors.get_tensor(name))
    if kind not in _EIGHT_BIT_FLOATS:
        raise ToolError(f"{path}: {name!r} is {kind}, which is not read; save it as F32")
    # safetensors gives NumPy no 8-bit floats, so they are taken as bytes.
    tensor = dict(safetensors.deserialize(path.read_bytes()))[name]  # type: ignore[no-untyped-call]
    return np.frombuffer(tensor["data"], _EIGHT_BIT_FLOATS[kind].numpy).reshape(tensor["shape"])


def check_writable(path: Path, names: Sequence[str]) -> None:
    """Refuses a file that could not take arrays of these names, before any work is done for it."""
    check_target(path, SUFFIXES)
    if not names:
        raise UsageError(f"the kernel has no array to write to {path}")
    if path.suffix.lower() == ".npy" and len(names) > 1:
        raise UsageError(
            f"{path} holds one array, and there are {len(names)} ({', '.join(names)}); "
            "use .npz or .safetensors"
        )


def encode(path: Path, arrays: Mapping[str, Array]) -> tuple[Path, bytes]:
    """The file with its bytes. A type that its format lacks is widened, exactly, to float32 or int8."""
    check_writable(path, list(arrays))
    suffix, data = path.suffix.lower(), io.BytesIO()
    if suffix == ".safetensors":
        return path, safetensors.numpy.save(_widened(arrays, (i4, f4e2m1)))
    plain = _widened(arrays, (i4, f4e2m1, f8e4m3, f8e5m2, bf16))
    if suffix == ".npy":
        np.save(data, plain.popitem()[1])
    else:
        # Not numpy.savez, whose own keywords would capture an array called `file`.
        with zipfile.ZipFile(data, "w") as archive:
            for name, array in plain.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
    return path, data.getvalue()


def _widened(arrays: Mapping[str, Array], lacking: Sequence[DType]) -> dict[str, Array]:
    wider = {dtype.numpy: np.float32 if dtype.is_float else np.int8 for dtype in lacking}
    return {name: np.asarray(array, wider.get(array.dtype), order="C") for name, array in arrays.items()}
