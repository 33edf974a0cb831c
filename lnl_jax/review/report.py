"""The review page as one HTML file, which needs no server and no network, and reading such a file back."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numpy as np

from lnl_jax.data.dataset import Dataset
from lnl_jax.errors import InputError, require, warn
from lnl_jax.posterior.findings import Findings
from lnl_jax.review import content, decisions, earlier_pages
from lnl_jax.review.content import Page
from lnl_jax.review.decisions import Review
from lnl_jax.review.decisions_file import FILE_NAME

REPORT_NAME = "report.html"
MODULES = "#page/"  # how the page's modules name each other


def _with_folder_decisions(review: Review, folder: Path, data: Dataset) -> Review:
    """Add what `lnl review` has saved in the folder, whether or not the audit used it. Only that has no source."""
    path = folder / FILE_NAME
    if not path.is_file():
        return review
    try:
        saved = decisions.match_file(path, data, set(data.labels) - {""}, strict=False)
    except InputError as error:
        warn(f"the page leaves out the decisions in its folder: {error}")
        return review
    if not saved.matched:  # they are about other data
        return review
    return Review(saved.matched + review.matched, saved.unmatched + review.unmatched, saved.renamed)


def _modules(folder: Traversable, prefix: str = MODULES) -> dict[str, str]:
    """An import map that holds the code of every module, so that the page needs no other file and no build."""
    modules: dict[str, str] = {}
    for each in sorted(folder.iterdir(), key=lambda each: each.name):
        if each.name == "views":
            modules |= _modules(each, f"{prefix}views/")
        elif each.name.endswith(".js"):
            code = each.read_bytes() + f"//# sourceURL={each.name}".encode()
            modules[prefix + each.name] = f"data:text/javascript;base64,{base64.b64encode(code).decode()}"
    return modules


def _as_json(value: Any) -> str:
    # With no "<" left, no name can end the element that holds the data.
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def as_html(page: Page, server: dict[str, Any] | None = None) -> str:
    """The whole page. `server` holds what `page/server_store.js` starts from, if a server shows the page."""
    folder = resources.files(__package__) / "page"
    data = _as_json(page.content)
    parts = {
        "style": (folder / "report.css").read_text("utf-8"),
        "modules": _as_json({"imports": _modules(folder)}),
        "nonce": hashlib.sha256(data.encode()).hexdigest()[:32],  # which the data therefore cannot hold
        "connects_to": "'self'" if server else "'none'",
        "data": data,
        "server": _as_json(server),
        "thumbnails": "" if server else ",".join(page.thumbnails),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], (folder / "report.html").read_text("utf-8"))


def _earlier_stamps(path: Path, title: str) -> list[str]:
    """Of the pages of 0.4.0 that stood at `path`. They left their decisions in the browser under their stamp."""
    try:
        earlier = read(path).content
    except InputError:
        return []
    return earlier["earlierStamps"] if earlier["title"] == title else []


def render(
    folder: Path,
    data: Dataset,
    embeddings: np.ndarray,
    findings: Findings,
    review: Review,
    *,
    copies: Sequence[np.ndarray] = (),
    flaws: Mapping[int, str] | None = None,
    quiet: bool = False,
) -> str:
    """Make the text of an audit's `report.html`.

    Args:
        folder: Where the page will lie. It links to picture files from there.
        data: The rows of all splits.
        embeddings: float32[N, D], the vectors that were judged.
        findings: The audit's findings.
        review: The decisions that the audit was given. The page starts from them.
        copies: The groups of copies, as row numbers.
        flaws: What is amiss with a picture, such as "blurred", by row number.
        quiet: Show no progress.

    Returns:
        The page.
    """
    shown = _with_folder_decisions(review, folder, data)
    page = content.build(folder, data, embeddings, findings, shown, copies, flaws or {}, quiet)
    page.content["auditChanges"] = content.audit_changes(page.content, data, findings, review)
    page.content["earlierStamps"] = _earlier_stamps(folder / REPORT_NAME, page.content["title"])
    page.content["stamp"] = hashlib.sha256(_as_json(page.content).encode()).hexdigest()[:16]
    return as_html(page)


def read(path: Path) -> Page:
    """The content of a `report.html`. Only its data is read: none of its code is ever run or passed on."""
    require(path.is_file(), f"{path.parent} holds no audit; make one with lnl audit --out")
    text = path.read_text("utf-8", "replace")
    parts = dict(re.findall(r'<script id="(\w+)" type="[\w/]+">([^<]*)</script>', text))
    try:
        page = Page(json.loads(parts["data"]), parts.get("thumbnails", "").split(","))
        version = page.content.get("format", 0)
    except (KeyError, ValueError, AttributeError):
        raise InputError(f"{path} is damaged; audit again to make a new one") from None
    require(version <= content.FORMAT, f"{path} is from a newer lnl_jax; upgrade to open it")
    require(version, f"{path} is from lnl_jax 0.3.0 or earlier; open it in a browser, or audit again to review it here")
    return page._replace(content=earlier_pages.from_format_1(page.content)) if version == 1 else page
