"""How long a report takes to open, sort and filter: of made-up scenes, or any that is named."""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from ipad_eval.report.content import Incident, Medium, Report, Row
from ipad_eval.report.page import write_report

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
ACTIONS = {
    "sort by name": "document.querySelector('#results th').click()",
    "sort by score": "document.querySelector('#results th.number').click()",
    "search": "search.value = 'at'; search.oninput()",
    "open a row": "document.querySelector('.row button').click()",
}
SUB_SCORES = ("NC", "DAC", "DDC", "TLC", "TTC", "LK", "HC", "EC")


def made_up_row(rng):
    """With all that a scene's row can have. Two in five fail, as with a weak planner."""
    token, failed = rng.bytes(8).hex(), rng.random() < 0.4
    words = f"Hit a stopped vehicle at {4 * rng.random():.1f} s, doing {rng.random():.1f} m/s."
    slow = f"Advanced {30 * rng.random():.1f} m, against 31.2 m for the reference planner."
    values = {name: float(rng.random() > 0.1) for name in SUB_SCORES}
    options = ["--planner", "model.safetensors", "--split", "navtest", "--metric", "epdms"]
    return Row(
        id=token,
        score=rng.random(),
        success=not failed,
        values={"Best": rng.random(), "EP": rng.random(), **values},
        incidents=[Incident("at-fault collision", words, 2.5, token)] * 2 * failed,
        lapses=[Incident("less progress", slow)],
        media=[Medium(f"pictures/{token}.{kind}", words) for kind in ("png", "jpg")] * failed,
        command=["ipad", "score", *options, "--token", token],
        notes=["None of the 64 proposals scores higher than the chosen plan."],
        tags=["command: left", "speed: 5 to 10 m/s", "city: us-ma-boston", f"log: {token * 2}"],
        summary=words * failed,
    )


def measure(browser, path):
    """Each step lasts until the next frame is drawn. Its CPU time hardly grows with load."""
    page, session = browser.new_page(), browser.new_browser_cdp_session()

    def cpu_s():
        processes = session.send("SystemInfo.getProcessInfo")["processInfo"]
        return {each["id"]: each["cpuTime"] for each in processes}

    page.goto("about:blank", timeout=0)
    page.screenshot(timeout=0)  # Chromium has finished starting.
    for name, script in {"open": None, **ACTIONS}.items():
        before, began = cpu_s(), time.perf_counter()
        if script:
            page.evaluate(script)
        else:
            page.goto(path.absolute().as_uri(), timeout=0)
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        wall_s = time.perf_counter() - began
        used_s = sum(seconds - before.get(process, 0) for process, seconds in cpu_s().items())
        print(f"{name}: {wall_s:.2f} s, and {used_s:.2f} s of CPU in all of Chromium's processes")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=12_146)
    parser.add_argument("--page", type=Path, help="A report.html to time in their place.")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        if (path := asked.page) is None:
            rng = np.random.default_rng(0)
            rows = [made_up_row(rng) for _ in range(asked.rows)]
            began = time.process_time()
            path = write_report(Report("navtest", "EPDMS", 1, {}, {}, rows), Path(folder))
            print(f"write: {time.process_time() - began:.2f} s of CPU")
        print(f"size: {path.stat().st_size / 1e6:.1f} MB")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        measure(browser, path)


if __name__ == "__main__":
    main()
