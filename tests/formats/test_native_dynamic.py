from pathlib import Path

import pytest

import sepset as ss

HERE = Path(__file__).parent
STEPS = [{"u": 1, "y": 2, "z": 0.5}, {"u": 0, "y": 5}, {"u": 1, "y": 1, "z": 0.1}]
LAST_BELIEF = 0.494605870994


@pytest.mark.parametrize("extension", ["toml", "json"])
def test_version_1_opens_whole(extension):
    model = ss.read(HERE / f"version_1_dynamic.{extension}")
    assert (model.static, model.inputs, model.report.sequences) == (("kind",), ("u",), 4)
    assert model.template.training.timing == (("id",), "day", "day")
    assert model.template.constraints["x"].allowed == {("a", 0, 0, 0, 0)}
    assert model.cpd("x[1]").parents == ("kind", "u", "x[t-1]")
    assert ss.filter(model, STEPS, "x")["x=1"][-1] == pytest.approx(LAST_BELIEF)


def test_a_version_1_tracker_resumes():
    tracker = ss.Tracker.load(HERE / "version_1_tracker.json")
    assert tracker.update(STEPS[-1])["x"][1] == pytest.approx(LAST_BELIEF)
