"""Make an animated WebP, under 1 MB, of one row's replay in a report, as Chromium shows it."""

import argparse
import io
import shutil
from pathlib import Path
from urllib.parse import quote

from PIL import Image
from playwright.sync_api import sync_playwright

STEP_S = 0.05
STEPS_PER_FRAME = 2
MOST_BYTES = 1_000_000
FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
SHOWN = """async () => {
  const drawn = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  do await drawn(); while (document.querySelector(".replay video")?.seeking);
  await drawn();
}"""


def frames(report, row, width, before_s, after_s):
    """A picture of each moment around the one that the replay opens on, and which that one is."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": width, "height": 1400}, reduced_motion="reduce")
        page.set_default_timeout(300_000)
        page.goto(f"{report.resolve().as_uri()}#row={quote(row)}")
        slider = page.get_by_role("slider", name="Time")
        slider.wait_for()
        page.wait_for_function("(document.querySelector('.replay video')?.readyState ?? 4) > 1")
        page.evaluate(SHOWN)
        moment, last = int(slider.input_value()), int(slider.get_attribute("max"))
        first = moment - min(moment, round(before_s / STEP_S)) // STEPS_PER_FRAME * STEPS_PER_FRAME
        steps = range(first, min(moment + round(after_s / STEP_S), last) + 1, STEPS_PER_FRAME)
        box = page.locator(".replay").bounding_box()
        clip = {"x": box["x"] - 8, "y": box["y"] - 4}
        clip |= {"width": box["width"] + 16, "height": box["height"] + 8}
        pictures = []
        for step in steps:
            slider.evaluate("(input, step) => { input.value = step; input.oninput(); }", step)
            page.evaluate(SHOWN)
            pictures.append(Image.open(io.BytesIO(page.screenshot(clip=clip))).convert("RGB"))
        return pictures, steps.index(moment)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, help="A report.html, best of a run with --video.")
    parser.add_argument("row")
    parser.add_argument("out", type=Path)
    parser.add_argument("--width", type=int, default=1200, help="Of the window, in pixels.")
    parser.add_argument("--before", type=float, default=3, help="Seconds before its failure.")
    parser.add_argument("--after", type=float, default=0)
    asked = parser.parse_args()
    pictures, held = frames(asked.report, asked.row, asked.width, asked.before, asked.after)
    durations_ms = [round(1000 * STEP_S * STEPS_PER_FRAME)] * len(pictures)
    durations_ms[held] = 2500
    first, *others = pictures
    for quality in (70, 55, 40):
        first.save(
            asked.out, save_all=True, append_images=others, duration=durations_ms, quality=quality
        )
        if (size := asked.out.stat().st_size) < MOST_BYTES:
            print(f"{asked.out}: {len(pictures)} frames, {size / 1000:.0f} kB")
            return
    raise SystemExit(f"{asked.out}: is {size / 1000:.0f} kB. Lower --before or --width.")


if __name__ == "__main__":
    main()
