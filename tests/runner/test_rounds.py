"""Items that depend on earlier results."""

from ipad_eval.runner.dispatch import run_rounds
from ipad_eval.runner.job import Execution, Item
from tests.runner.toy_job import Squares, started


def square_repeatedly(notes, times):
    def rounds():
        for _ in range(times):
            item = Item(f"n{values[-1]}", values[-1])
            record_of = yield [item]
            values.append(record_of(item.id).result["square"])

    values, options = [2], {"kind": "toy", "identity": {}, "execution": Execution(workers=0)}
    with run_rounds(Squares(notes), rounds(), notes / "out", most_items=9, **options):
        return values


def test_rounds_resume_and_go_on_where_more_are_asked_for(tmp_path):
    assert square_repeatedly(tmp_path, 3) == [2, 4, 16, 256]
    (tmp_path / "out/run/items/1.json").unlink()
    assert square_repeatedly(tmp_path, 4) == [2, 4, 16, 256, 65536]
    assert started(tmp_path) == ["n2", "n4", "n16", "n4", "n256"]
