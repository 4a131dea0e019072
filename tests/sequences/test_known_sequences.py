"""Published answers."""

import gzip
import itertools

import numpy as np
import polars as pl
import pytest

import sepset as ss
from tests.oracle import SHARED
from tests.sequences.models import answers_in, casino, long_table

ONE_STEP = {"sequence": "id", "max_iter": 1, "tol": 0}


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


def shared(name):
    if not (path := SHARED / "sequences" / name).exists():
        pytest.skip("needs the public data")
    return path


def test_the_tied_hmm_is_counted_the_same_either_way():
    pairs = [[(0, 0), (1, 1), (0, 0)], [(0, 1), (0, 1), (0, 1)]]
    steps = [{"id": i, "x": x, "y": y} for i, own in enumerate(pairs) for x, y in own]
    rows = [
        {f"{v}[{t}]": s for t, both in enumerate(own) for v, s in zip("xy", both, strict=True)}
        for own in pairs
    ]
    model = ss.DynamicNetwork("x[t-1] -> x -> y", {"x": 2, "y": 2})
    for fitted in (
        ss.fit(model, steps, prior=0, sequence="id"),
        ss.fit(model.unroll(3), rows, prior=0),
    ):
        assert fitted.report.method == "counting"
        close(fitted.cpd("x[0]").values, [1, 0])
        close(fitted.cpd("x").values, [[2 / 3, 1 / 3], [1, 0]])
        close(fitted.cpd("y").values, [[0.4, 0.6], [0, 1]])


@pytest.mark.parametrize("sequences", list(itertools.permutations([[0, 0, 2, 1], [2, 2], [1]])))
def test_em_keeps_several_sequences_apart(sequences):
    fitted = ss.fit(casino(), long_table(*sequences), prior=0, **ONE_STEP)
    close(fitted.initial("x").values, [0.5715381248, 0.4284618752])
    close(fitted.cpd("x").values, [[0.6736883739, 0.3263116261], [0.1525427028, 0.8474572972]])
    close(
        fitted.cpd("y").values,
        [[0.4995017694, 0.3368399176, 0.163658313], [0.0745070644, 0.2352057037, 0.6902872319]],
    )
    close(fitted.report.trace, [-7.7988949587, -7.3600382109])


def test_filtering_does_not_see_the_future():
    model, data = casino(), {"y": [0, 1, 2, 2]}
    filtered = answers_in(ss.filter(model, data, "x"), "x")
    close(filtered[1], [0.7687306044, 0.2312693956])
    close(answers_in(ss.smooth(model, data, "x"), "x")[1], [0.5258986158, 0.4741013842])
    close(
        answers_in(ss.forecast(model, data, "y"), "y"), [[0.2863677739, 0.2651519749, 0.4484802512]]
    )
    path = ss.decode(model, data)
    assert path["x"].to_list() == [0, 0, 1, 1]
    close(path["log_score"], -5.2874961279)
    tracker = ss.Tracker(model)
    close([tracker.update({"y": y})["x"].probabilities for y in data["y"]], filtered)


def test_a_gap_is_not_closed_up():
    blanks, missing = {"y": [0, None, None, 2]}, {"t": [3, 0], "y": [2, 0]}
    close(ss.log_likelihood(casino(), blanks).sum(), -2.0356890453)
    close(ss.log_likelihood(casino(), missing, time="t").sum(), -2.0356890453)
    close(answers_in(ss.smooth(casino(), blanks, "x"), "x")[1], [0.6348616082, 0.3651383918])


def test_tied_rows_stay_tied_and_structural_zeros_stay_zero():
    model = ss.DynamicNetwork(
        "x[t-1] -> x -> y",
        {"x": 3, "y": 2},
        {
            "x": [[0.6, 0.4, 0], [0, 0.7, 0.3], [0, 0, 1]],
            "y": [[0.8, 0.2], [0.25, 0.75], [0.8, 0.2]],
        },
        initial={"x": [1, 0, 0]},
        zeros={"x": True},
        tie_rows={"y": [[0, 2]]},
    )
    data = long_table([0, 1, 1, 0, 0], [0, 0, 1])
    fitted = ss.fit(model, data, prior=0, fixed="x[0]", **ONE_STEP)
    tied = [0.8652401838, 0.1347598162]
    close(fitted.cpd("y").values, [tied, [0.1910207462, 0.8089792538], tied])
    close(
        fitted.cpd("x").values,
        [[0.4444902824, 0.5555097176, 0], [0, 0.5626019121, 0.4373980879], [0, 0, 1]],
    )
    close(fitted.report.trace, [-4.4911033446, -3.8944670095])
    for prior in (1, "auto"):
        smoothed = ss.fit(model, data, prior=prior, fixed="x[0]", **ONE_STEP)
        assert ((smoothed.cpd("x").values == 0) == (model.cpd("x").values == 0)).all()
        assert smoothed.cpd("y").row(0) == smoothed.cpd("y").row(2)
        assert smoothed.initial("x") == model.initial("x")


def test_earthquakes():
    counts = {"y": list(map(int, shared("earthquakes.txt").read_text().split()))}
    fitted = ss.fit(ss.hmm(2, {"y": "poisson"}), counts, prior=0)
    assert fitted.report.log_likelihood == pytest.approx(-341.8787, abs=1e-4)
    assert sorted(fitted.cpd("y").rate.values()) == pytest.approx([15.421, 26.018], abs=1e-3)


def test_the_nile_under_the_local_level_model():
    """Durbin and Koopman's variances, and their likelihood for a diffuse start."""
    model = ss.linear_system(
        "level", "value", transition=1, transition_noise=1469.1, emission=1, emission_noise=15099,
        start_mean=0, start_covariance=1e14,
    )  # fmt: skip
    logs = ss.log_likelihood(model, shared("nile.csv"), time="time")
    assert logs[1:].sum() == pytest.approx(-632.5456, abs=1e-3)


def test_tagging_conll():
    def words(name):
        sentences = gzip.decompress(shared(name).read_bytes()).decode().strip().split("\n\n")
        rows = [
            (i, *line.split()[:2]) for i, own in enumerate(sentences) for line in own.split("\n")
        ]
        return pl.DataFrame(rows, ["id", "word", "tag"], orient="row")

    tagger = ss.fit(
        ss.hmm(None, {"word": "categorical"}, name="tag"),
        words("conll2000_train.txt.gz"),
        sequence="id",
    )
    test = words("conll2000_test.txt.gz")
    found = ss.decode(tagger, test.drop("tag"), "tag", sequence="id", unknown="blank")
    assert (found["tag"] == test["tag"]).mean() > 0.94


def test_the_niles_variances_are_learned_around_known_matrices():
    model = ss.linear_system(
        "level", "value", transition=1, emission=1, start_mean=0, start_covariance=1e10
    )
    fitted = ss.fit(model, shared("nile.csv"), prior=0, fixed="level[0]")
    assert [fitted.cpd(name).variance for name in ("level", "value")] == pytest.approx(
        [1469.1, 15099], rel=2e-3
    )
