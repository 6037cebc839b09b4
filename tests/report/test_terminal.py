"""What commands print: short, and within the window."""

import re

import pytest
from rich.cells import cell_len

from ipad_eval.report import layout
from ipad_eval.report.content import Incident, Report, Row, Table
from ipad_eval.report.terminal import comparison_summary, run_summary
from ipad_eval.results.baselines import Result, ResultSet
from ipad_eval.results.causes import Cause
from ipad_eval.results.comparison import compare

TYPES = ", ".join(f"VanillaSignalizedTurnEncounterGreenLight{number}" for number in range(44))
WIDE = Table(
    "Two stages",
    ["", *(f"A rather long heading {number}" for number in range(9))],
    [[name, *(f"0.{place}{n}11" for n in range(9))] for place, name in enumerate(["One", "Two"])],
)


@pytest.fixture(params=[30, 60, 80, 200])
def width(request, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(request.param))
    return request.param


def widest(text):
    return max(map(cell_len, text.splitlines()))


def failed(name, score):
    hit = [Incident("vehicle collision")]
    cause = "Hit a parked car at 9 s, and never moved again. " * 2
    return Row(name, score, False, {"Scenario": TYPES}, hit, summary=cause)


def test_a_long_run_prints_its_totals_and_its_worst_five(width):
    rows = [Row(f"fine{number}", 100.0, True) for number in range(119)]
    rows += [failed(f"路线{number}", 99.0 - number) for number in range(100)]
    rows += [
        Row("x" * 90, None, False, incidents=[Incident("planner fault", "\x1b[2Jboom " * 900)])
    ]
    report = Report("mine on all", "Score", 100, {"Score": "61.00"}, {}, rows, notices=[TYPES])
    text = run_summary(report)
    assert widest(text) <= width and len(" ".join(text.split())) < 1500
    assert re.findall(r"路线(\d+)", text) == ["99", "98", "97", "96"]
    assert text.index("INCOMPLETE") < text.index("Score: 61.00 (incomplete)") < text.index("boom")
    assert "101 of 220 did not pass: vehicle collision (100)" in " ".join(text.split())
    assert "fine" not in text and "Light43" not in text and "\x1b" not in text


def test_a_long_path_in_a_cause_stays_whole(width):
    path = "/data" * 50
    row = Row("a", None, False, incidents=[Incident("no result", f"{path}: is damaged.")])
    assert path in run_summary(Report("mine", "Score", 1, {"Score": "0"}, {}, [row]))


def test_a_wide_table_keeps_every_figure(width):
    text = layout.table(WIDE)
    assert widest(text) <= width
    assert sorted(re.findall(r"0\.\d+", text)) == [cell for _, *row in WIDE.rows for cell in row]


def test_a_gate_prints_its_verdict_its_counts_and_its_worst_five(width):
    def side(scores):
        results = [
            Result(scenario=f"route{n}", score=score, causes=[Cause.RED_LIGHT] * (score < 100))
            for n, score in enumerate(scores)
        ]
        return ResultSet(metric="score", simulator="embedded", repeatable=True, results=results)

    text = comparison_summary(compare(side([100] * 60), side(range(41, 101))), "b against a")
    assert widest(text) <= width and text.startswith("Gate failed")
    assert re.findall(r"route(\d+)", text) == ["0", "1", "2", "3", "4"]
    assert all(words in text for words in ("60 of 60", "1 of 60", "The worst 5 of 59"))
