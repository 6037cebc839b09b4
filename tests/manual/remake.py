"""Follow the tutorials, and put their present output and pictures into their pages.

python -m tests.manual.remake [NAME ...]

Then read the changes: the text around them may have to change too.
"""

import shutil
import sys
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from PIL import Image
from playwright.sync_api import sync_playwright

from tests.manual.pages import ROOT
from tests.manual.tutorials import TUTORIALS, follow
from tests.report.conftest import OFFLINE_FLAGS

PICTURED = {
    "bench2drive": ("runs/follower", "ParkedObstacleTwoWays.1"),
    "navsim": ("runs/straight", "4595d99ccb87e12d"),
    "regression": ("runs/change", "StoppedCar.1.ego_speed_mps_22.traffic_false"),
}
"""By tutorial, the run and the row of its report."""
WINDOW = {"width": 1100, "height": 1600}
DRAWN = """() => [...document.querySelectorAll("img")].every((each) => each.complete)
    && [...document.querySelectorAll("video")].every((each) => each.readyState > 1 && !each.seeking)
    && !document.querySelector(".replay-waiting")"""


def show_output(page, steps):
    lines = page.read_text(encoding="utf-8").splitlines(keepends=True)
    for step in reversed(steps):
        opening, after_closing = step.shown.map
        lines[opening + 1 : after_closing - 1] = [step.to_show]
    page.write_text("".join(lines), encoding="utf-8")


def photograph(browser, report, row):
    """An opened row, down to the end of its replay or its pictures."""
    page = browser.new_page(viewport=WINDOW, reduced_motion="reduce")
    page.set_default_timeout(300_000)
    page.goto(f"{report.as_uri()}#row={quote(row)}")
    shown = page.locator(".detail .replay, .detail .media").first
    shown.wait_for()
    page.wait_for_function(DRAWN)
    page.wait_for_timeout(1000)
    clip, end = page.locator(".row.open").bounding_box(), shown.bounding_box()
    clip["height"] = end["y"] + end["height"] + 8 - clip["y"]
    return Image.open(BytesIO(page.screenshot(clip=clip)))


def main(names):
    for name in TUTORIALS:
        page = ROOT / name
        if names and page.stem not in names:
            continue
        with TemporaryDirectory() as folder:
            show_output(page, follow(name, Path(folder)))
            run, row = PICTURED[page.stem]
            with sync_playwright() as playwright:
                program = shutil.which("chromium")
                browser = playwright.chromium.launch(executable_path=program, args=OFFLINE_FLAGS)
                picture = photograph(browser, Path(folder, run, "report.html"), row)
        picture.save(page.with_suffix(".webp"), quality=88)
        print(f"Remade {name}.")


if __name__ == "__main__":
    main(sys.argv[1:])
