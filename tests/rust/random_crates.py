"""Writes random workspaces and trees of modules."""

import itertools
from pathlib import Path

from tests.rust.toolchain import Program

_LIBRARIES = ["one", "two-b", "three"]
_TARGETS = [
    "'cfg(windows)'",
    "'cfg(unix)'",
    "'cfg(not(target_os = \"linux\"))'",
    "'cfg(all(unix, target_arch = \"x86_64\"))'",
    "'cfg(feature = \"a\")'",
    "x86_64-pc-windows-msvc",
    "x86_64-unknown-linux-gnu",
]


def _some(random, items, share=0.3):
    return [each for each in items if random.random() < share]


def _listed(names):
    return "[" + ", ".join(f'"{name}"' for name in names) + "]"


def _entry(random, keys, edition):
    """An inline table, which TOML 1.1 lets run over several lines."""
    keys = keys + _some(random, [f"features = {_listed(_some(random, 'abc', 0.4))}"], 0.6)
    spelling = (
        "default-features" if edition == "2024" else random.choice(["default-features", "default_features"])
    )
    keys += _some(random, [f"{spelling} = {random.choice(['false', 'false', 'true'])}"], 0.6)
    return "{\n  " + ",\n  ".join(keys) + ",\n}" if random.random() < 0.2 else "{ " + ", ".join(keys) + " }"


def _manifest(random, name, edition, uses, prefix):
    tables, wishes = {}, []
    for library in uses:
        is_shared, key = random.random() < 0.4, library
        if not is_shared and random.random() < 0.2:
            key = f"my-{library}"
        source = ["workspace = true"] if is_shared else [f'path = "{prefix}{library}"']
        source += [f'package = "{library}"'] * (key != library)
        kinds = ["dependencies"] * 4 + ["dev-dependencies", "build-dependencies"]
        kinds += [f"target.{each}.dependencies" for each in random.sample(_TARGETS, 3)]
        for table in dict.fromkeys(random.choices(kinds, k=random.randint(1, 3))):
            optional = _some(random, ["optional = true"], 0.4 * ("dev" not in table))
            tables.setdefault(table, []).append(f"{key} = {_entry(random, source + optional, edition)}")
            wishes += [f"{key}/{random.choice('abc')}"]
            wishes += [random.choice([key, f"dep:{key}"]), f"{key}?/{random.choice('abc')}"] * len(optional)
    # With `dep:`, a dependency is no feature.
    wishes = [each for each in wishes if f"dep:{each}" not in wishes]
    names = [*"abc", *_some(random, ["default"], 0.8)]
    tables["features"] = [
        f"{each} = {_listed(_some(random, [*'abc'[:at], *wishes], 0.25))}" for at, each in enumerate(names)
    ]
    unused = [each for each in wishes if each.startswith("dep:") or "/" not in each]
    tables["features"] += [f"rest = {_listed(unused)}"]
    tables["package"] = [f'name = "{name}"', 'version = "0.1.0"', f'edition = "{edition}"']
    tables["lib"] = ["proc-macro = true"] * (name == "two-b" and random.random() < 0.15)
    return "".join(f"[{table}]\n" + "".join(f"{line}\n" for line in lines) for table, lines in tables.items())


def workspace(random, folder):
    """Gives the root of the crate to build, and the features to ask for."""
    edition, is_virtual = random.choice(["2018", "2021", "2021", "2024"]), random.random() < 0.5
    top = folder / "top" if is_virtual else folder
    texts = {top: _manifest(random, "top", edition, _some(random, _LIBRARIES, 0.8), "../" * is_virtual)}
    for at, name in enumerate(_LIBRARIES):
        texts[folder / name] = _manifest(
            random, name, "2021", _some(random, _LIBRARIES[at + 1 :], 0.7), "../"
        )
    lines = ["[workspace]", f"members = {_listed(_LIBRARIES + ['top'] * is_virtual)}"]
    lines += _some(random, [f'resolver = "{random.choice("1223")}"'], 0.6)
    lines += ["[workspace.dependencies]"]
    for name in _LIBRARIES:
        path = f'path = "{name}"'
        lines.append(f"{name} = {_entry(random, [path], edition)}")
    texts[folder] = texts.get(folder, "") + "\n".join(lines)
    for each, text in texts.items():
        _write(each / "Cargo.toml", text)
        if "[package]" in text:
            _write(each / "src" / "lib.rs", "")
    root = top / "src" / "lib.rs"
    if random.random() < 0.2:
        _write(root := top / "examples" / "demo.rs", "fn main() {}")
    return root, _some(random, "abc")


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def modules(random, folder, name):
    """A chain of modules and `include!`s. Each file is wherever one might look, with a number of its own."""
    steps = [random.choice(_STEPS) for _ in range(4)]
    names = [f"{'d' if 'path' in step else 'm'}{at}" for at, step in enumerate(steps)]
    text = "pub const V4: i128 = 0;"
    for at, step in reversed([*enumerate(steps)]):
        declaration, _, file = (each.replace("@", str(at)) for each in step.partition(" -> "))
        if file:
            chosen = itertools.chain.from_iterable(
                itertools.combinations(names[:at], n) for n in range(at + 1)
            )
            for number, parts in enumerate(chosen, 1):
                _write(Path(folder, name, *parts, file), f"{text} pub const N{at}: i128 = {number};")
        inner = "" if "include" in step else f"m{at}::"
        text = f"{declaration.replace('...', text)} pub const V{at}: i128 = {inner}V{at + 1} * 10"
        text += f" + {inner}N{at};" if file else ";"
    _write(folder / name / "top.rs", text)
    return Program("top::V0", f'#[path = "{folder / name}/top.rs"] mod top;')


_STEPS = [
    "pub mod m@ { ... }",
    '#[path = "d@"] pub mod m@ { ... }',
    'pub mod m@ { #![path = "d@"] ... }',
    "pub mod m@; -> m@.rs",
    "pub mod m@; -> m@/mod.rs",
    '#[path = "d@.rs"] pub mod m@; -> d@.rs',
    '#[cfg_attr(unix, path = r"d@/f.rs")] pub mod m@; -> d@/f.rs',
    'include!("m@.rs"); -> m@.rs',
    'include!("m@/i.rs",); -> m@/i.rs',
]
