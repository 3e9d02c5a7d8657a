"""The build backend: setuptools, with an editable install that type checkers can follow.

Folders that are installed under other names make setuptools use an import hook, which mypy and pyright do
not run. So an editable install also puts a folder of links to the packages on `sys.path`.
"""

from __future__ import annotations

import os
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403
from wheel.wheelfile import WheelFile


def _linked() -> Path:
    settings = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]
    links = Path("build", "editable").resolve()
    links.mkdir(parents=True, exist_ok=True)
    for name in (name for name in settings["packages"] if "." not in name):
        # It may be there already. Windows may allow no links, and the hook then still finds the packages.
        with suppress(OSError):
            target = os.path.relpath(settings["package-dir"].get(name, name), links)
            (links / name).symlink_to(target, target_is_directory=True)
    return links


def build_editable(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    name = build_meta.build_editable(wheel_directory, config_settings, metadata_directory)
    path = Path(wheel_directory, name)
    with WheelFile(path) as wheel:
        files = {each: wheel.read(each) for each in wheel.namelist() if each != wheel.record_path}
    files["rngd_jit_links.pth"] = os.fsencode(_linked()) + b"\n"
    with WheelFile(path, "w") as wheel:
        for each, data in files.items():
            wheel.writestr(each, data)
    return name
