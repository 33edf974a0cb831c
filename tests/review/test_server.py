"""`lnl review`, as a process of its own, with a real browser in front of it."""

import io
import os
import signal
import socket

import numpy as np
import pytest
import requests
from helpers import photo_folder, read_csv, refusal
from PIL import Image
from playwright.sync_api import expect
from review_pages import current_id, decide_next, expect_decided, press, vectors, write_page

import lnl_jax
from lnl_jax.cli import main
from lnl_jax.data import readers


def on_disk(folder):
    return {row["id"]: row["label"] for row in read_csv(folder / "decisions.csv")}


def test_tabs_a_reload_a_full_disk_and_a_killed_server_lose_nothing(tabs, serve, tmp_path):
    resource = pytest.importorskip("resource")
    write_page(tmp_path, *vectors())
    server = serve(tmp_path)
    first, second = tabs(server.link), tabs(server.link)
    press(first, "a" * 20)
    press(second, [*["ArrowRight"] * 3, "u"])
    expect_decided(first, 21)
    expected = {str(row): "cat" for row in range(0, 80, 4)} | {"120": ""}
    assert on_disk(tmp_path) == expected
    first.reload()
    assert current_id(first) == "80"
    press(first, "z")
    del expected["76"]
    expect_decided(second, 20)
    assert on_disk(tmp_path) == expected

    unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1000, unlimited[1]))  # writing fails halfway
    press(first, "u")
    expect(first.locator("#notices")).to_contain_text("not saved")
    expect_decided(first, 20)
    assert (current_id(first), on_disk(tmp_path)) == ("76", expected)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
    press(first, "r")
    expect_decided(first, 21)
    expect(first.locator("#notices")).to_be_empty()

    server.process.kill()
    server.process.wait()
    press(first, "a")
    expect(first.locator("#notice-unsaved")).to_contain_text("does not answer")
    expect_decided(first, 21)
    assert on_disk(tmp_path) == expected | {"76": "dog"}

    server = serve(tmp_path)
    third = tabs(server.link)
    expect_decided(third, 21)
    assert current_id(third) == "80"
    server.process.send_signal(signal.SIGINT)
    assert f"--verified {tmp_path / 'decisions.csv'}" in server.process.communicate()[0]
    assert server.process.returncode == 0


def test_auditing_again_after_files_were_added_removed_and_renamed(tabs, serve, tmp_path, backbone):
    photos, folder = tmp_path / "photos", tmp_path / "audit"
    truth = photo_folder(photos)
    lnl_jax.audit(photos, folder, backbone=backbone, image_size=28, quiet=True)
    server = serve(folder)
    page, stale = tabs(server.link), tabs(server.link)
    page.click("#tab-list")
    renamed, removed, kept = decide_next(page, "rur")
    expect_decided(page, 3)

    new_name = f"{truth[renamed]}/renamed.png"  # so that the kept label is now a relabelling
    (photos / renamed).rename(photos / new_name)
    (photos / removed).unlink()
    Image.new("RGB", (32, 32), "red").save(photos / "red/added.png")
    page.click("#audit-again")
    expect(page.locator("#progress")).to_contain_text("2 decided", timeout=180_000)
    decided = {row["id"]: row["decided"] for row in read_csv(folder / "audit.csv") if row["decided"]}
    assert decided == {new_name: "relabel", kept: "keep"}
    assert "red/added.png" in {row["id"] for row in read_csv(folder / "audit.csv")}

    press(stale, "2u")  # its rows may have other numbers now
    expect(stale.locator("#notice-unsaved")).to_contain_text("renewed")
    page.click("#tab-list")
    (another,) = decide_next(page, "u")
    expect_decided(page, 3)
    assert on_disk(folder) == {new_name: renamed.split("/")[0], kept: kept.split("/")[0], removed: "", another: ""}

    photos.rename(tmp_path / "elsewhere")
    page.click("#audit-again")
    expect(page.locator("#notices")).to_contain_text("The audit failed: no such file or folder")


def test_only_the_link_is_answered_and_only_with_the_audits_pictures(serve, tmp_path):
    photos = tmp_path / "photos"
    truth = photo_folder(photos)
    data = readers.read(photos)
    noise = np.random.default_rng(0).integers(0, 255, (500, 700, 3), np.uint8)
    Image.fromarray(noise).save(photos / data.ids[0])
    write_page(tmp_path / "audit", data, [truth[name] for name in data.ids])
    opened = tmp_path / "opened"
    os.mkfifo(opened)
    link = serve(tmp_path / "audit", BROWSER=f"sh -c 'echo %s > {opened}'").link
    client = requests.Session()
    client.trust_env = False

    ticket = opened.read_text().strip()
    assert ticket != link
    assert client.get(ticket).url == link
    origin = link.rsplit("/", 2)[0]
    for address in (ticket, origin, f"{origin}/wrong/state", f"{origin}/é/", f"{link}report.html"):
        assert client.get(address).status_code == 403

    state = client.get(f"{link}state").json()
    picture = f"{link}picture/{state['stamp']}"
    assert Image.open(io.BytesIO(client.get(f"{picture}/0").content)).size == (700, 500)
    assert client.get(f"{picture}/90").status_code == 404
    Image.new("RGB", (900, 900)).save(photos / data.ids[0])  # no longer the picture that was audited
    assert Image.open(io.BytesIO(client.get(f"{picture}/0").content)).size == (224, 160)

    for labels, status in (([["nobody", "red"]], 409), ([[data.ids[0], "pink"]], 409), ([[1]], 400)):
        changes = {"stamp": state["stamp"], "revision": state["revision"], "labels": labels}
        assert client.post(f"{link}decisions", json=changes).status_code == status
    assert not (tmp_path / "audit/decisions.csv").exists()


def test_refusals_name_their_cause(tmp_path, capsys):
    assert "holds no audit" in refusal(main, ["review", tmp_path], capsys)
    (tmp_path / "report.html").write_text('<script id="data" type="application/json">{"key": "a"}</script>')
    assert "0.3.0" in refusal(main, ["review", tmp_path], capsys)
    write_page(tmp_path, *vectors(10))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal(main, ["review", tmp_path, "--port", taken.getsockname()[1]], capsys)
    (tmp_path / "decisions.csv").write_text("id,label,decision\n0,cat,delete")
    assert "line 2" in refusal(main, ["review", tmp_path], capsys)
