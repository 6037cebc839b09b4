"""The report at the size of navtest: how long it takes to write, open, sort and filter."""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from ipad_eval.report.content import Incident, Report, Row
from ipad_eval.report.page import write_report

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
ACTIONS = {
    "sort by name": "document.querySelector('th').click()",
    "sort by score": "document.querySelector('th.number').click()",
    "filter": "search.value = 'collision'; search.oninput()",
    "open a row": "document.querySelector('.row').click()",
}


def made_up_row(rng):
    token, failed = rng.bytes(8).hex(), rng.random() < 0.15
    incidents = [Incident("collision", "The ego's front hits a vehicle.", 2.5, token)] * failed
    values = {name: rng.random() for name in ("NC", "DAC", "DDC", "TLC", "EP", "TTC", "LK", "HC")}
    command = ["ipad", "score", "--planner", "model.safetensors", "--split", "navtest", token]
    return Row(token, rng.random(), not failed, values, incidents, command=command)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=12_146)
    rng = np.random.default_rng(0)
    rows = [made_up_row(rng) for _ in range(parser.parse_args().rows)]
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        began = time.perf_counter()
        path = write_report(Report("navtest", "EPDMS", 1, {}, {}, rows), Path(folder))
        print(f"write: {time.perf_counter() - began:.2f} s, {path.stat().st_size / 1e6:.1f} MB")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page()
        began = time.perf_counter()
        page.goto(path.as_uri())
        print(f"open: {time.perf_counter() - began:.2f} s")
        for name, script in ACTIONS.items():
            began = time.perf_counter()
            page.evaluate(f"{script}; document.body.offsetHeight")  # Reading it forces the layout.
            print(f"{name}: {(time.perf_counter() - began) * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
