"""Lengths, widths and numbers that a small unrolled network does not reach."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

import sepset as ss
from sepset.inference.temporal import overlaps, sweep, sweeper
from tests.sequences.models import answers_in, casino, discrete, example, rows_of, table_from


def in_logs(start, moves, emitted):
    """The textbook recursions: ln Z, the filtered and smoothed states, and the best score."""
    with np.errstate(divide="ignore"):
        start, moves = np.log(start), np.log(moves)
    ahead, behind, best = [start + emitted[0]], [np.zeros(len(start))], start + emitted[0]
    for now, later in zip(emitted[1:], emitted[:0:-1], strict=True):
        ahead.append(np.logaddexp.reduce(ahead[-1][:, None] + moves) + now)
        behind.append(np.logaddexp.reduce(moves + later + behind[-1], axis=1))
        best = (best[:, None] + moves).max(axis=0) + now
    ahead, total = np.array(ahead), logsumexp(ahead[-1])
    filtered = np.exp(ahead - logsumexp(ahead, axis=1, keepdims=True))
    return total, filtered, np.exp(ahead + behind[::-1] - total), best.max()


MOVES = {
    "mixing": [[0.5, 0.3, 0.2], [0.1, 0.6, 0.3], [0.3, 0.3, 0.4]],
    "sticky": np.eye(3) * (1 - 3e-6) + 1e-6,
    "left to right": [[0.99, 0.01, 0], [0, 0.99, 0.01], [0, 0, 1]],
    "periodic": [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
    "constant": np.eye(3),
    "all but closed": np.eye(3) + 1e-200,
}


@pytest.mark.parametrize("moves", MOVES)
@pytest.mark.parametrize("apart", [0.05, 2, 60])
def test_a_long_sequence_whose_evidence_turns(moves, apart):
    random, start, means = np.random.default_rng(0), [0.5, 0.3, 0.2], np.arange(3) * apart
    y = means[np.repeat([2, 1, 0, 2, 0], [600, 900, 2000, 500, 3000])] + random.normal(size=7000)
    y[random.random(7000) < 0.05], y[4000] = np.nan, 500
    model = ss.hmm(3, {"y": ss.Gaussian(means, 1)}, start=start, transitions=MOVES[moves])
    total, filtered, smoothed, best = in_logs(
        start, MOVES[moves], np.nan_to_num(norm.logpdf(y[:, None], means))
    )
    data = pl.DataFrame({"y": y})
    assert ss.log_likelihood(model, data).sum() == pytest.approx(total, rel=1e-11)
    assert ss.decode(model, data, "x")["log_score"][0] == pytest.approx(best, rel=1e-11)
    np.testing.assert_allclose(answers_in(ss.filter(model, data, "x"), "x"), filtered, atol=1e-6)
    np.testing.assert_allclose(answers_in(ss.smooth(model, data, "x"), "x"), smoothed, atol=1e-5)


def test_a_state_that_underflows_can_come_back():
    model = ss.hmm(2, {"y": [[0.99, 0.01], [0.01, 0.99]]}, start=[0.5, 0.5], transitions=np.eye(2))
    data = {"y": [0] * 400 + [1] * 401}
    assert ss.filter(model, data, "x")["x=1"][-1] == pytest.approx(0.99)
    assert ss.smooth(model, data, "x")["x=1"][0] == pytest.approx(0.99)
    assert ss.forecast(model, data, "x")["x=1"][0] == pytest.approx(0.99)


def everything(model, table):
    target, keys = model.variables[-1], {"sequence": "id"}
    hidden = [name for name in model.variables if name not in table.columns]
    future = dict.fromkeys(model.inputs, 1)
    fixed = ["a", "a[0]"] if model.template.sharp else None
    fitted = ss.fit(model, table, prior=0, max_iter=1, tol=0, fixed=fixed, **keys)
    frames = [
        verb(model, table, hidden or target, use_target=True, **keys)
        for verb in (ss.filter, ss.smooth)
    ]
    frames += [ss.forecast(model, table, target, 2, given=future, **keys)]
    numbers = [each.select(pl.selectors.float()).to_numpy() for each in frames]
    best = ss.decode(model, table, **keys)["log_score"]
    return [*numbers, best, ss.log_likelihood(model, table, **keys), fitted.template.values]


@pytest.mark.parametrize(
    "name",
    [
        "hmm",
        "coupled",
        "second order",
        "driven",
        "static",
        "mixture",
        "vector",
        "kalman",
        "regimes",
    ],
)
def test_overlaps_and_pieces_in_turn_equal_whole_sequences(name, monkeypatch):
    model, table = example(name, 4, lengths=[4000, 3, 2500, 1, 700])
    verdicts, agree = [], overlaps.Overlaps.agree
    monkeypatch.setattr(
        overlaps.Overlaps, "agree", lambda *a: verdicts.append(agree(*a)) or verdicts[-1]
    )
    overlapping = everything(model, table)
    assert any(verdicts) or model.static
    monkeypatch.setattr(sweeper, "_LEAST_MARGIN", 1 << 30)
    monkeypatch.setattr(sweeper, "_USUAL_MARGIN", 1 << 30)
    whole = everything(model, table)
    monkeypatch.setattr(sweeper, "_MOST_STEPS_AT_ONCE", 300)
    monkeypatch.setattr(sweep, "MOST_STORED", 20_000)
    for found in (overlapping, everything(model, table)):
        for ours, expected in zip(found, whole, strict=True):
            np.testing.assert_allclose(ours, expected, rtol=1e-9, atol=1e-9)


def test_ragged_lanes_and_threads_change_nothing(monkeypatch):
    random = np.random.default_rng(0)
    model = discrete("second order", random, 0.2)
    table = table_from(model, random, random.geometric(0.05, 150), ["x"])
    monkeypatch.setattr(sweeper, "_SHORTEST_TASK", 1)
    found = everything(model, table)
    monkeypatch.setenv("SEPSET_THREADS", "1")
    assert all(map(np.array_equal, found, everything(model, table)))
    monkeypatch.setattr(sweep, "_FEWEST_LANES", 99)
    for ours, expected in zip(found, everything(model, table), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-10)


@pytest.mark.parametrize("moves", ["mixing", "constant"])
def test_the_work_space_does_not_grow_with_the_length(moves):
    model = ss.hmm(3, {"y": np.eye(3) * 0.4 + 0.2}, start=[0.5, 0.3, 0.2], transitions=MOVES[moves])
    peaks = []
    for length in (1000, 1_000_000, 3_000_000):
        data = pl.DataFrame({"y": np.random.default_rng(0).integers(3, size=length)})
        tracemalloc.start()
        ss.smooth(model, data, "x")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[2] - peaks[1]) / 2e6 < 8 * 3 + 8 + 6  # The answer, its best state and the codes.


def chains(count, random):
    graph = {f"x{i}": [f"x{i}[t-1]", f"x{i - 1}[t-1]"][: 1 + bool(i)] for i in range(count)}
    graph |= {f"y{i}": [f"x{i}"] for i in range(count)}
    cpds = {name: rows_of(random, (2,) * (1 + len(own)), 0) for name, own in graph.items()}
    initial = {f"x{i}": [0.5, 0.5] for i in range(count)}
    return ss.DynamicNetwork(graph, dict.fromkeys(graph, 2), cpds, initial=initial)


def test_fourteen_chains_need_no_joint_transition_matrix():
    model = chains(14, np.random.default_rng(0))
    data = ss.sample(model, 3, seed=0).select(pl.selectors.starts_with("y"))
    given = {f"{name}[{t}]": data[name][t] for name in data.columns for t in range(3)}
    assert ss.log_likelihood(model, data).sum() == pytest.approx(
        ss.log_evidence(model.unroll(3), given)
    )


def test_forty_chains_are_refused_unless_approximated_or_mostly_observed():
    random = np.random.default_rng(0)
    model = chains(40, random)
    whole = ss.sample(model, 60, seed=0)
    data = whole.select(pl.selectors.starts_with("y"))
    with pytest.raises(ss.TooLarge, match="Factored"):
        ss.filter(model, data, "x0")
    assert ss.filter(model, data, "x0", method=ss.Factored())["x0=1"].is_between(0, 1).all()
    holes = whole.select(
        pl.when(pl.Series(random.random(60) > 0.1)).then(name) for name in whole.columns
    )
    given = {f"{v}[{t}]": s for v in holes.columns for t, s in enumerate(holes[v]) if s is not None}
    expected = ss.log_evidence(model.unroll(60), given)
    assert ss.log_likelihood(model, holes).sum() == pytest.approx(expected)
    assert ss.fit(model, holes, prior=0, max_iter=0).report.log_likelihood == pytest.approx(
        expected
    )


def test_a_sparse_chain_has_a_term_for_each_move():
    count = 1500
    moves = (np.eye(count) + np.roll(np.eye(count), 1, axis=1)) / 2
    table = rows_of(np.random.default_rng(0), (count, 3), 0)
    model = ss.hmm(count, {"y": table}, start=np.eye(1, count)[0], transitions=moves)
    y = ss.sample(model, 6, seed=0)["y"].to_numpy()
    total = in_logs(np.eye(1, count)[0], moves, np.log(table[:, y].T))[0]
    assert ss.log_likelihood(model, {"y": y}).sum() == pytest.approx(total)
    engines = [each for each in model.template.memo.values() if hasattr(each, "term_count")]
    assert max(len(each.loaded.compiled.program.entry) for each in engines) <= 6 * count


def test_the_kalman_filter_survives_a_vague_start_and_a_precise_sensor():
    """With no process noise it is a regression, whose covariance is known."""
    times, noise = np.arange(200.0), 1e-8
    model = ss.linear_system(
        ["at", "speed"], transition=[[1, 1], [0, 1]], transition_noise=0, emission=[1, 0],
        emission_noise=noise, start_mean=[0, 0], start_covariance=1e8,
    )  # fmt: skip
    y = 3 + 0.5 * times + np.random.default_rng(0).normal(size=200) * noise**0.5
    line, covariance = np.polyfit(times, y, 1, cov="unscaled")
    found = ss.smooth(model, {"y": y}, ["speed", "at"]).row(0)
    np.testing.assert_allclose(found[::2], line, rtol=1e-9)
    np.testing.assert_allclose(found[1::2], np.sqrt(covariance.diagonal() * noise), rtol=1e-5)


@pytest.mark.parametrize("verb", [ss.filter, ss.smooth, ss.forecast, ss.decode])
def test_an_impossible_step_is_named(verb):
    model = casino().with_cpd("x", np.eye(2)).with_cpd("y", [[0.5, 0.5, 0], [0, 0.5, 0.5]])
    data = {"id": [7, 7, 8, 8, 8], "y": [0, 0, 0, 1, 2]}
    with pytest.raises(ss.ImpossibleEvidence, match=r"row 5 .* y=2"):
        verb(model, data, "x", sequence="id")
    logs = ss.log_likelihood(model, data, sequence="id")
    assert (logs == -np.inf).tolist() == [False] * 4 + [True]


def test_exact_equations_do_not_take_rounding_for_news():
    silent = {"transition_noise": 0, "emission_noise": 0, "start_mean": [0, 0]}
    model = ss.linear_system(
        2,
        transition=np.eye(2),
        emission=[0.3, 0.7],
        start_covariance=[[2, 0.3], [0.3, 1]],
        **silent,
    )
    assert ss.filter(model, {"y": [1.0] * 3}, "x0")["x0 sd"].to_list() == pytest.approx(
        [1.0841] * 3, abs=1e-3
    )
    assert ss.log_likelihood(model, {"y": [1.0, 1, 2]}).tolist()[1:] == [0, -np.inf]
    line = ss.linear_system(
        2, transition=[[1, 1], [0, 1]], emission=[1, 0], start_covariance=1, **silent
    )
    assert not ss.log_likelihood(line, {"y": [0.3, 0.2, 0.1, 0, -0.1]})[2:].any()
    for seed in range(10):
        turn = np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3)))[0]
        model = ss.linear_system(
            3,
            transition=turn,
            emission=[1, 2, 3],
            start_covariance=1,
            **silent | {"start_mean": [0] * 3},
        )
        assert not ss.log_likelihood(model, ss.sample(model, 200, seed=0).select("y"))[3:].any()


def test_a_start_can_be_as_vague_as_floats_allow_and_an_explosion_is_refused():
    unit = {"transition_noise": 1, "emission": 1, "emission_noise": 1, "start_mean": 0}
    vague = ss.linear_system(1, transition=1, start_covariance=1e100, **unit)
    found = ss.filter(vague, {"y": [1.0, 3]}, "x0").to_numpy()
    np.testing.assert_allclose(found, [[1, 1], [7 / 3, (2 / 3) ** 0.5]])
    growing = ss.linear_system(1, transition=2, start_covariance=1, **unit)
    with pytest.raises(ss.TooLarge, match="slope above 1"):
        ss.filter(growing, {"y": [1.0, 1], "t": [0, 600]}, "x0", time="t")
    with pytest.raises(ss.TooLarge, match="slope above 1"):
        ss.forecast(growing, {"y": [1.0]}, "x0", 1100)


def test_a_switching_autoregression_with_blanks_is_filtered_in_linear_work():
    model, table = example("switching ar", 0, lengths=[300], blanks=0.1)
    total = ss.log_likelihood(model, table, per="sequence")
    assert ss.log_likelihood(model, table).sum() == pytest.approx(total[0])
    assert ss.filter(model, table, "x").row(-1) == pytest.approx(
        ss.smooth(model, table, "x").row(-1)
    )
    with pytest.raises(ss.NoExactMethod, match="Particles"):
        ss.forecast(model, table, "y", 24)


def test_a_forecast_from_an_observed_step_needs_no_joint_state():
    model = chains(40, np.random.default_rng(0))
    data = ss.sample(model, 3, seed=0)
    given = {f"{name}[2]": data[name][2] for name in data.columns}
    expected = [ss.query(model.unroll(6), f"y9[{step}]", given)[1] for step in (3, 4, 5)]
    assert ss.forecast(model, data, "y9", 3)["y9=1"].to_list() == pytest.approx(expected)
