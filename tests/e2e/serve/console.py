"""The console of `salver serve`. Arguments: its link, Chromium, and the manifest that is served."""

import os
import re
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

URL, CHROMIUM, MANIFEST = sys.argv[1:]
expect.set_options(timeout=90_000)

with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()

    def click(name, role="link"):
        page.get_by_role(role, name=name, exact=True).click()

    page.goto(URL)
    expect(page.locator("tbody .badge")).to_have_text(["not ready", "ready", "ready"])
    expect(page.get_by_role("link", name=re.compile("Deploy|Keys|Caches"))).to_have_count(0)
    click("broken")
    expect(page.locator("#cause h2")).to_have_text("Failed")
    expect(page.locator("#cause")).to_contain_text("<b>no weights</b>")
    if folder := os.environ.get("SALVER_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/local.png", full_page=True)
    click("Logs")
    expect(page.get_by_role("log")).to_contain_text("<b>no weights</b>")

    for name in ["chain", "sums"]:
        page.goto(URL)
        click(name)
        expect(page.get_by_role("figure").filter(has_text="Requests a second")).to_be_visible()
        click("Playground")
        page.get_by_label("Request, in JSON").fill('{"instances": [[40, 2]]}')
        click("Send", "button")
        expect(page.get_by_role("log")).to_contain_text("[42]")
        assert "[42]" in subprocess.check_output(page.locator("#curl").inner_text(), shell=True, text=True)
    click("Overview")
    expect(page.get_by_role("figure").filter(has_text="Latency")).to_contain_text(re.compile(r"median \d"))

    Path(MANIFEST).write_text("{")
    expect(page.locator("#cause h2")).to_have_text("InvalidManifest")
    expect(page.locator(".heading .badge")).to_have_text("ready, but not with its newest spec")
