"""Runs the Python snippets of the README and the docs. docs/how-to/contribute.md gives the convention."""

import re
import shutil
import sys
import textwrap
import types

import huggingface_hub
import numpy as np
import pytest
from helpers import ROOT, blobs, flipped, photo_folder, swatch

import lnl_jax

SNIPPET = re.compile(
    r"<!-- setup\n(?P<setup>.*?)-->"
    r"|(?P<excuse><!-- not run: [^\n]+ -->\s*)?^ *```(?:python|py)\b[^\n]*\n(?P<shown>.*?)^ *```",
    re.DOTALL | re.MULTILINE,
)


def snippets(markdown):
    """The code to run, in order. Blank lines in front make a traceback give the line's number in the page."""
    found = []
    for match in SNIPPET.finditer(markdown):
        if not match["excuse"]:
            lines_above = markdown.count("\n", 0, match.start()) + 1
            found.append("\n" * lines_above + textwrap.dedent(match["setup"] or match["shown"]))
    return found


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if snippets(page.read_text(encoding="utf-8"))
]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """The files that every page may read."""
    folder = tmp_path_factory.mktemp("samples")
    photos = photo_folder(folder / "photos")
    rows = [f"photos/{path},{path.split('/')[0]}\n" for path in photos]
    (folder / "photos.csv").write_text("path,label\n" + "".join(rows))

    (folder / "new_photos").mkdir()
    for kind in range(3):
        swatch(np.random.default_rng(kind), kind).save(folder / "new_photos" / f"{kind}.png")

    embeddings, truth = blobs([30, 30, 30])
    np.savez(folder / "embeddings.npz", embeddings=embeddings, labels=flipped(truth, 10))
    return folder


@pytest.fixture
def tiny_default_backbone(backbone, monkeypatch):
    """Puts a tiny network in the place of DINOv2-small, which would take most of the time."""
    download = huggingface_hub.hf_hub_download

    def download_unless_default(repo_id, filename, **options):
        if repo_id == "facebook/dinov2-small":
            return str(backbone / filename)
        return download(repo_id, filename, **options)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_unless_default)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_snippets_of_a_page_run(page, samples, tiny_default_backbone, tmp_path, monkeypatch):
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    program = types.ModuleType("docs_page")
    monkeypatch.setitem(sys.modules, program.__name__, program)  # dataclasses look their module up
    with np.load("embeddings.npz") as arrays:
        vars(program).update(arrays)

    for code in snippets(page.read_text(encoding="utf-8")):
        exec(compile(code, page, "exec"), vars(program))


def test_the_api_page_names_all_that_is_public():
    page = (ROOT / "docs/reference/api.md").read_text(encoding="utf-8")
    assert [name for name in lnl_jax.__all__ if not re.search(f"`{name}[`(]", page)] == []


def test_only_a_snippet_with_a_reason_is_left_out():
    markdown = (
        "<!-- setup\nhidden\n-->\n"
        "```python\nshown\n```\n"
        "<!-- not run: it needs a server -->\n```python\nexcused\n```\n"
        "```bash\nshell\n```\n"
        "- In a list:\n\n    ```python\n    indented\n    ```\n"
    )
    found = snippets(markdown)
    assert [code.strip() for code in found] == ["hidden", "shown", "indented"]
    assert found[1].splitlines().index("shown") == markdown.splitlines().index("shown")
