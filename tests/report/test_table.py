"""The table of results as a reader uses it: filters, order, Back, links, widths and keys."""

import shlex
from urllib.parse import urlencode

import pytest
from PIL import Image
from playwright.sync_api import expect

from ipad_eval.report.content import Incident, Medium, Report, Row, Table, share
from ipad_eval.report.page import write_report
from tests.report.looking import WIDTHS, assert_nothing_is_cut_off, names, pasted, row

HOSTILE = "</script><img src=x onerror=\"document.title='broken'\"> $(x) {{ 1 + 1 }} #a&row=é+%20"
LONG = "VanillaNonSignalizedTurnEncounterStopsign.1"
OFF_ROAD = Incident("left the drivable area", "Left the road at 2.0 s.", 2.0)
CRASH = Incident("at-fault collision", "Hit a barrier at 1.0 s.", 1.0, "dac0ffee")


def failure(name, score, incident, **more):
    return Row(name, score, False, incidents=[incident], summary=incident.message, **more)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """Four failures, then 226 rows that passed with ever higher scores."""
    folder = tmp_path_factory.mktemp("report")
    Image.new("RGB", (600, 1500)).save(folder / "tall.png")
    wide = {f"Column {n}": n / 7 for n in range(12)} | {"Scenario": ", ".join([LONG] * 44)}
    full = {"values": wide, "media": [Medium("tall.png")], "command": ["ipad", "/path" * 80]}
    rows = [
        failure("dac1", 0.1, CRASH),
        failure("one", 0.2, OFF_ROAD),
        failure("two", 0.3, OFF_ROAD),
        failure(LONG, 0.4, CRASH, **full),
        Row("slow", 0.45, True, lapses=[Incident("less progress", "Short of the road's end.")]),
        *(Row(f"scene{n}", 0.5 + n / 1000, True) for n in range(225)),
    ]
    tables = [Table("Wide", ["", *wide], [[LONG, *["0.1234"] * len(wide)]])]
    synonyms = {"DAC": OFF_ROAD.cause}
    report = Report(LONG * 3, "PDMS", 1, {"a": LONG}, {"b": LONG * 3}, rows, {}, (), tables)
    return write_report(Report(**vars(report) | {"synonyms": synonyms}), folder).as_uri()


def test_the_search_finds_what_rows_say_and_causes_are_choices(page, address):
    page.goto(address)
    for words, found in {
        "road": ["one", "two"],
        "DAC": ["one", "two"],
        "dac0ffee": [],
        "dac1": ["dac1"],
        "barrier STOPSIGN": [LONG],
        "cene224": ["scene224"],
    }.items():
        page.fill("#search", words)
        assert names(page) == found, words
    page.click("#clear")
    choices = ["Any", "at-fault collision (2)", "left the drivable area (2)", "less progress (1)"]
    assert page.locator("#cause option").all_text_contents() == choices
    page.select_option("#cause", "less progress")
    assert names(page) == ["slow"]
    page.select_option("#outcome", "failed")
    expect(page.locator("#count")).to_have_text("Nothing matches")


def test_back_restores_rows_with_their_controls(page, address):
    page.goto(address)
    page.select_option("#outcome", "failed")
    page.locator("#search").press_sequentially("road")
    row(page, "two").click()
    page.goto("about:blank")
    page.go_back()
    assert (names(page), page.input_value("#search")) == (["one", "two"], "road")
    expect(page.locator(".detail")).to_contain_text(OFF_ROAD.message)

    page.go_back()
    expect(page.locator(".row")).to_have_count(4)
    assert (page.input_value("#search"), page.input_value("#outcome")) == ("", "failed")
    page.go_back()
    expect(page.locator("#count")).to_have_text("1 to 100 of 230")
    page.go_forward()
    expect(page.locator(".row")).to_have_count(4)


def test_sorting_keeps_rows_open_and_a_link_leads_to_its_row(page, address):
    page.goto(f"{address}#outcome=failed")
    row(page, "one").click()
    page.locator(".detail").evaluate("details => details.id = 'same'")
    for _ in range(2):
        page.get_by_role("button", name="PDMS").click()
    assert names(page) == [LONG, "two", "one", "dac1"]
    expect(page.locator(".row.open:has-text('one') + #same")).to_be_visible()

    page.goto(f"{address}#page=3")
    row(page, "scene220").click()
    page.get_by_role("button", name="Copy link").click()
    link = pasted(page)
    assert link == f"{address}#row=scene220"
    for start in ("about:blank", address):
        page.goto(start)
        page.goto(link)
        expect(row(page, "scene220")).to_be_in_viewport()
        expect(page.locator(".detail")).to_be_in_viewport()
    page.goto(f"{address}#row=gone&page=99&sort=none")
    expect(page.locator("#unknown-row")).to_have_text("This report has no row named gone.")
    expect(page.locator("#count")).to_have_text("201 to 230 of 230")


@pytest.mark.parametrize("width", WIDTHS)
def test_an_opened_row_stays_in_sight_and_nothing_is_cut_off(page, address, width):
    page.set_viewport_size({"width": width, "height": 600})
    page.goto(address)
    row(page, LONG).click()
    page.wait_for_function("document.querySelector('.detail img').naturalHeight")
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    assert row(page, LONG).evaluate(
        """button => {
            const {left, top} = button.getBoundingClientRect();
            return top < 100 && button.contains(document.elementFromPoint(left + 20, top + 5));
        }"""
    )
    assert_nothing_is_cut_off(page)
    expect(page.locator(".detail")).to_contain_text("Column 11")
    page.set_viewport_size({"width": 720, "height": 600})
    page.wait_for_function("document.documentElement.scrollWidth <= innerWidth")


def test_the_keyboard_is_enough_and_text_is_legible_in_the_dark(page, address):
    page.emulate_media(color_scheme="dark")
    page.goto(address)
    page.focus("#search")
    page.keyboard.type("stopsign\n")
    for target in (row(page, LONG), page.get_by_role("button", name="Copy command")):
        for _ in range(30):
            page.keyboard.press("Tab")
            if target.evaluate("node => node === document.activeElement"):
                break
        page.keyboard.press("Enter")
    expect(page.locator(".detail [role=status]")).to_have_text("Copied")
    ground, *inks = page.evaluate(
        """[getComputedStyle(document.body).backgroundColor,
            ...[...document.querySelectorAll('h1, dt, td, button, select, pre')]
                .map(node => getComputedStyle(node).color)
        ].map(colour => colour.match(/\\d+/g).reduce((sum, part) => sum + Number(part), 0) / 3)"""
    )
    assert ground < 40 and min(inks) > 140


def test_without_a_clipboard_the_command_is_selected_and_not_called_copied(page, address):
    page.add_init_script("navigator.clipboard.writeText = () => Promise.reject()")
    page.goto(f"{address}#row={LONG}")
    page.get_by_role("button", name="Copy command").click()
    expect(page.locator(".detail [role=status]")).to_contain_text("Press Ctrl+C")
    assert page.evaluate("String(getSelection())").startswith("ipad /path")


def test_users_text_stays_text(page, tmp_path):
    texts, incidents = {HOSTILE: HOSTILE}, [Incident(HOSTILE, HOSTILE, 1.0, HOSTILE)]
    words = dict.fromkeys(("summary", "objection"), HOSTILE) | {"notes": [HOSTILE]}
    values = {**texts, "constructor": float("nan")}
    rows = [Row(HOSTILE, None, False, values, incidents, (), [HOSTILE], tags=[HOSTILE], **words)]
    tables = [Table(HOSTILE, [HOSTILE], [[HOSTILE]], remark=HOSTILE)]
    report = Report(HOSTILE, HOSTILE, 1, texts, texts, rows, {}, [HOSTILE], tables, glossary=texts)
    page.goto(f"{write_report(report, tmp_path).as_uri()}#{urlencode({'row': HOSTILE})}")
    assert shlex.split(page.locator(".command pre").inner_text())[0] == HOSTILE
    assert (page.title(), names(page)) == (f"Incomplete: {HOSTILE}", [HOSTILE])
    assert not page.locator("img").count()


@pytest.mark.parametrize(
    ("count", "text"), [(0, "0.0%"), (1, "0.1%"), (12_145, "99.9%"), (12_146, "100.0%")]
)
def test_a_share_has_its_count_and_is_whole_only_if_it_is(count, text):
    assert share(count, 12_146) == f"{text} ({count:,} of 12,146)"
