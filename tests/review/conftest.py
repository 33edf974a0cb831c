"""Real browsers. Chromium runs every test; Firefox repeats them under -m thorough, where it is installed."""

import os
import re
import shutil
import subprocess
import sys
from typing import NamedTuple

import pytest
from playwright.sync_api import sync_playwright

PROGRAMS = {"chromium": ("chromium", "chromium-browser", "google-chrome"), "firefox": ("firefox-esr", "firefox")}


@pytest.fixture(scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.thorough)])
def browser(request, tmp_path_factory):
    name = request.param
    program = os.environ.get(name.upper()) or next(filter(None, map(shutil.which, PROGRAMS[name])), None)
    if not program and (name == "firefox" or not os.environ.get("CI")):
        pytest.skip(f"needs {name} on PATH or in ${name.upper()}")
    with sync_playwright() as playwright:
        channel = "moz-firefox" if name == "firefox" else None
        downloads = tmp_path_factory.mktemp("downloads")
        launched = getattr(playwright, name).launch(executable_path=program, channel=channel, downloads_path=downloads)
        launched.downloads = downloads
        yield launched
        launched.close()


@pytest.fixture
def tabs(browser):
    """Opens an address in a new tab of one new browser profile. No tab may raise an error or reach the network."""
    profile = browser.new_context(viewport={"width": 1024, "height": 768})
    trouble = []
    local = ("file:", "data:", "blob:", "http://127.0.0.1:")

    def open_tab(address):
        page = profile.new_page()
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url.startswith(local) or trouble.append(request.url))
        page.goto(address)
        return page

    yield open_tab
    profile.close()
    assert not trouble


class Server(NamedTuple):
    process: subprocess.Popen
    link: str


@pytest.fixture
def serve():
    started = []

    def start(folder, *flags, **environment):
        command = [sys.executable, "-m", "lnl_jax", "review", str(folder), *flags]
        if "BROWSER" not in environment:
            command.append("--no-browser")
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment))
        return Server(started[-1], re.search(r"http://127\.0\.0\.1:\d+/\w+/", started[-1].stdout.readline())[0])

    yield start
    for process in started:
        with process:
            process.kill()
