"""Audit pages with known findings, and the steps that a reviewer takes on them."""

import re
from types import SimpleNamespace

import numpy as np
from helpers import blobs
from playwright.sync_api import expect

from lnl_jax.data.dataset import Dataset, Kind
from lnl_jax.review import decisions, report


def findings_of(data, truth, spot_check):
    """What an audit that knew each row's true label, "" for no class, would find. Earlier rows rank first."""
    given, truth = np.array(data.labels, object), np.array(truth, object)
    verdict = np.select([truth == "", truth != given], ["unknown", "relabel"], "keep").astype(object)
    p_wrong = np.where(verdict == "keep", 0.02, 0.98) - np.linspace(0, 0.02, len(given))
    summary = {
        "noise_rate": float(np.mean(truth != given)),
        "noise_rate_range": [float(np.mean(truth != given)) / 2, None],
        "unknown_rate": float(np.mean(truth == "")),
        "spot_check": {"rows": len(spot_check), "answered": 0, "topped_up_to": 0},
        "doubted_decisions": [],
        "unreadable": [],
    }
    return SimpleNamespace(
        id=np.array(data.ids, object),
        given_label=given,
        verdict=verdict,
        suggested_label=truth,
        p_wrong=p_wrong,
        order=np.argsort(-p_wrong),
        class_names=sorted(set(data.labels) - {""}),
        spot_check=np.array(spot_check, int),
        summary=summary,
    )


def write_page(folder, data, truth, *, verified=(), spot_check=(), **options):
    """Writes the report.html of such an audit, and returns its address."""
    embeddings = data.embeddings
    if embeddings is None:
        kinds = np.unique(np.array(truth, str), return_inverse=True)[1]
        embeddings = np.eye(kinds.max() + 1, dtype=np.float32)[kinds]
        embeddings += np.random.default_rng(0).normal(0, 0.1, embeddings.shape).astype(np.float32)
    folder.mkdir(exist_ok=True)
    found = findings_of(data, truth, spot_check)
    html = report.render(folder, data, embeddings, found, decisions.load(verified, data), quiet=True, **options)
    (folder / "report.html").write_text(html, "utf-8")
    return (folder / "report.html").as_uri()


def vectors(size=100, names=("cat", "dog", "fox"), *, every=4, seed=0):
    """`size` rows a class, of which every fourth is labelled as the next class. Returns them and their true labels."""
    embeddings, kinds = blobs([size] * len(names), seed=seed, features=16)
    given = np.where(np.arange(len(kinds)) % every == 0, (kinds + 1) % len(names), kinds)
    ids = list(map(str, range(len(kinds))))
    data = Dataset(Kind.EMBEDDINGS, ids, [names[kind] for kind in given], embeddings=embeddings)
    return data, [names[kind] for kind in kinds]


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def settle(page, key):
    """Presses a key of the grid after the look that it insists on. The test must have installed the page's clock."""
    page.clock.fast_forward(1000)
    page.keyboard.press(key)


def current_id(page):
    return page.locator(".current .id").first.text_content()


def decide_next(page, keys):
    """Presses each key on the list's current row, and returns those rows' ids."""
    ids = []
    for key in keys:
        ids.append(current_id(page))
        page.keyboard.press(key)
    return ids


def expect_progress(page, text):
    expect(page.locator("#progress")).to_contain_text(text)


def expect_decided(page, count):
    expect(page.locator("#progress")).to_have_text(re.compile(f"^{count:,} decided, (?!saving)"))


def download(page, path):
    browser = page.context.browser
    if browser.browser_type.name == "firefox":  # a stock Firefox saves the file, but does not tell Playwright
        page.click("#download")
        for _ in range(100):
            if saved := [file for file in browser.downloads.glob("*.csv") if file.stat().st_size]:
                return saved[0].replace(path)
            page.wait_for_timeout(100)
        raise TimeoutError(f"nothing was saved in {browser.downloads}")
    with page.expect_download() as started:
        page.click("#download")
    started.value.save_as(path)
    return path


def downloaded_labels(page, folder, data):
    return decisions.load([download(page, folder / "downloaded.csv")], data).true_labels
