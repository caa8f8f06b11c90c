"""Chromium and Firefox, behind the few steps that the tests of links and printing take."""

import base64
import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from playwright.sync_api import sync_playwright

SCREEN = {"width": 1280, "height": 800}


def installed(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


class Chromium:
    def __init__(self, tab):
        self._tab = tab

    def open(self, address):
        self._tab.goto("about:blank")
        self._tab.goto(address)

    def value(self, expression):
        return self._tab.evaluate(expression)

    def click(self, selector):
        self._tab.locator(selector).first.click()

    def pdf(self):
        return self._tab.pdf()


class Firefox:
    """Speaks WebDriver to geckodriver. Playwright drives only its own build of Firefox."""

    def __init__(self, port):
        self._address = f"http://127.0.0.1:{port}/session"
        options = {
            "binary": installed("firefox-esr"),
            "args": ["-headless"],
            "prefs": {"network.dns.disabled": True},
        }
        wanted = {"alwaysMatch": {"moz:firefoxOptions": options}}
        self._address += "/" + self._send("", capabilities=wanted)["sessionId"]
        self._send("/window/rect", **SCREEN)

    def open(self, address):
        self._send("/url", url="about:blank")
        self._send("/url", url=address)

    def value(self, expression):
        return self._send("/execute/sync", script=f"return {expression}", args=[])

    def click(self, selector):
        [element] = self._send("/element", using="css selector", value=selector).values()
        self._send(f"/element/{element}/click")

    def pdf(self):
        return base64.b64decode(self._send("/print"))

    def close(self):
        self._send("", method="DELETE")

    def _send(self, path, method="POST", **body):
        headers = {"Content-Type": "application/json"}
        request = Request(self._address + path, json.dumps(body).encode(), headers, method=method)
        with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
            return json.load(response)["value"]


@contextmanager
def chromium_tab():
    program = installed("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser.new_page(offline=True, viewport=SCREEN)


@contextmanager
def chromium(home):
    with chromium_tab() as tab:
        yield Chromium(tab)


@contextmanager
def firefox(home):
    command = [installed("geckodriver"), "--port", "0", "--websocket-port", "0"]
    environment = os.environ | {"HOME": str(home)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as driver:
        try:
            browser = Firefox(re.search(r"127\.0\.0\.1:(\d+)", driver.stdout.readline())[1])
            yield browser
            browser.close()
        finally:
            driver.terminate()
            driver.communicate()
