"""MkDocs hooks. The site has the repository's layout, so one relative link works in both."""

from __future__ import annotations

import posixpath
import re
import sys
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from pygments.formatters import HtmlFormatter

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT))

from docs.site import reference  # noqa: E402

INDEX = "docs/reference/README.md"
LINK = re.compile(r"\[(?P<text>(?:[^][]|\[[^][]*])*)]\((?!http|#)(?P<path>[^)#\s]+)[^)]*\)")


def _links(page: str) -> list[str]:
    """The repository's files that a page links to."""
    targets = (link["path"] for link in LINK.finditer((ROOT / page).read_text(encoding="utf-8")))
    paths = (posixpath.normpath(posixpath.join(posixpath.dirname(page), target)) for target in targets)
    return [path for path in paths if (ROOT / path).is_file()]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """The README, all that it leads to, and the reference."""
    paths = ["README.md", INDEX, "CONTRIBUTING.md", "docs/site/style.css"]
    fixed = set(paths)
    for path in paths:
        if path.endswith(".md"):
            paths += [link for link in dict.fromkeys(_links(path)) if link not in paths]
    linked = [File(path, str(ROOT), config.site_dir, config.use_directory_urls) for path in paths]
    made = [
        File.generated(config, f"docs/reference/{stem}.md", content=str(page))
        for stem, page in reference.pages()
    ]
    # The README's table of pages comes last, and sets their order.
    place = {path: at for at, path in enumerate(_links("README.md"))}
    manual = sorted(
        (path for path in paths if path.endswith(".md") and path not in fixed),
        key=lambda path: place.get(path, sys.maxsize),
    )
    config.nav = [
        "README.md",
        {"Manual": manual},
        {"API reference": [INDEX, *(file.src_uri for file in made)]},
        "CONTRIBUTING.md",
    ]
    theme = [file for file in files if file.src_dir != config.docs_dir]
    colours = HtmlFormatter().get_style_defs(".highlight")
    return Files([*theme, *linked, *made, File.generated(config, "docs/site/pygments.css", content=colours)])


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """A git host lists a folder and the site cannot, so there such a link is only its text."""
    folder = (ROOT / page.file.src_uri).parent
    return LINK.sub(lambda link: link["text"] if (folder / link["path"]).is_dir() else link[0], markdown)
