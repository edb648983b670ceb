"""Prints the median time in which a running Chromium opens a report and draws its grid."""

import statistics
import sys
import time

from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

chromium, url = sys.argv[1:]
times = []
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
    for _ in range(3):
        page = browser.new_page()
        started = time.monotonic()
        page.goto(url)
        page.wait_for_selector(".grid tbody th")
        page.evaluate("new Promise(drawn => requestAnimationFrame(() => setTimeout(drawn)))")
        times.append(time.monotonic() - started)
        page.close()
print(statistics.median(times))
