"""Makes report.png from the demo's page. Run it with `make screenshot`; it needs chromium."""

import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

WIDTH = 1060

command = [Path(sys.executable).with_name("coldspot"), "demo", "--format", "html"]
html = subprocess.check_output(command, encoding="utf-8")

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
    )
    page = browser.new_page(viewport={"width": WIDTH, "height": 4000})
    page.set_content(html)
    bottom = page.locator("#changes").evaluate("card => card.getBoundingClientRect().bottom")
    area = {"x": 0, "y": 0, "width": WIDTH, "height": bottom + 8}
    page.screenshot(path=Path(__file__).with_name("report.png"), clip=area)
