"""Building dynamic networks, and what is asked of them without a table."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sepset as ss
from tests.sequences.models import as_numbers, casino, example, rows_of


def test_steps_can_be_written_in_several_ways():
    for text in ("x[t] -> x[t+1] -> y[t+1]", "x[ T - 1 ] -> x[t]; x[t-1] -> y[t-1]"):
        assert ss.DynamicNetwork(text) == ss.DynamicNetwork({"x": ["x[t-1]"], "y": ["x"]})
    assert pickle.loads(pickle.dumps(casino())) == casino() != casino().without_cpds("y")


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        ("x -> x[t-1]", {}, "back in time"),
        ("x(t-1) -> x", {}, "not a way to name a step"),
        ("x[t-2000] -> x", {}, "limit is 1,000"),
        ("x -> y -> x", {}, "cycle"),
        ("x[t-1] -> x -> s", {"static": "s"}, "static, so it cannot depend"),
        ("x[t-1] -> x -> u", {"inputs": "u"}, "cannot have parents"),
        ("x[t-1] -> x -> y", {"initial": {"y": [1]}}, "no parent in the past"),
        ("x[t-1] -> x", {"cpds": {"x[t-1]": [1]}}, "no CPD of its own"),
        ("x[t-1] -> x", {"static": "z"}, "no variable 'z'"),
    ],
)
def test_models_that_make_no_sense(graph, options, message):
    with pytest.raises(ss.ModelError, match=message):
        ss.DynamicNetwork(graph, **options)


def test_each_verb_says_which_kind_of_model_it_needs(tmp_path):
    with pytest.raises(ss.ModelError, match="unroll"):
        ss.query(casino(), "x")
    with pytest.raises(ss.FormatError, match="unroll"):
        ss.write(casino(), tmp_path / "m.bif")
    with pytest.raises(ss.ModelError, match="needs a DynamicNetwork"):
        ss.filter(casino().unroll(1), {"y[0]": [0]}, "x[0]")
    with pytest.raises(ss.ModelError, match="for a DynamicNetwork"):
        ss.fit(ss.BayesianNetwork("a"), {"a": [0], "id": [0]}, sequence="id")
    with pytest.raises(ss.ModelError, match=r"no table for 'x\[0\]'"):
        ss.filter(casino().without_cpds("x[0]"), {"y": [0]}, "x")


def test_inputs_and_constants_are_checked():
    with pytest.raises(ss.DataError, match="'u' has no value in the gap after row 1"):
        ss.filter(example("driven", 0)[0], {"u": [0, 1], "t": [0, 2]}, "x", time="t")
    with pytest.raises(ss.DataError, match="static, but differs"):
        ss.filter(example("static", 0)[0], {"s": [0, None, 1]}, "x")


def test_a_hidden_number_beside_a_hidden_state_is_not_approximated_unasked():
    model = ss.DynamicNetwork(
        "x[t-1] -> x; x, h[t-1] -> h -> y",
        {"x": 2},
        {
            "x": np.eye(2),
            "h": ss.Gaussian([0, 1], 1, {"h[t-1]": 0.5}),
            "y": ss.Gaussian(0, 1, {"h": 1}),
        },
        initial={"x": [0.5, 0.5], "h": ss.Gaussian(0, 1)},
    )
    data = {"y": [2.0, 2.5] * 50}
    with pytest.raises(ss.NoExactMethod, match="Particles"):
        ss.filter(model, data, "x")
    found = ss.filter(model, data, "x", method="approximate")
    assert found["x=1"][-1] > 0.99
    assert found["ess"].is_between(100, 5000.001).all()


def test_stationary_distributions_and_regularity():
    assert ss.stationary(casino()).probabilities == pytest.approx([5 / 9, 4 / 9])
    flip, leak = ss.markov_chain(2, [[0, 1], [1, 0]]), ss.markov_chain(2, [[0.5, 0.5], [0, 1]])
    assert [as_numbers(ss.stationary(each)) for each in (flip, leak)] == [[0.5, 0.5], [0, 1]]
    assert [ss.is_regular(each) for each in (casino(), flip, leak)] == [True, False, False]
    slow = ss.markov_chain(2, [[1, 1e-20], [3e-20, 1]])
    assert ss.stationary(slow).probabilities == pytest.approx([0.75, 0.25])
    with pytest.raises(ss.ModelError, match="no single stationary"):
        ss.stationary(ss.markov_chain(2, np.eye(2)))
    model = example("second order", 0)[0]
    far = ss.forecast(model, {"x": [0]}, "x", 300).row(-1)[2:]
    assert ss.stationary(model).probabilities == pytest.approx(far)


def test_a_linear_system_has_the_covariances_that_it_was_given():
    random = np.random.default_rng(0)
    move, emit, root = random.normal(size=(3, 3, 3))
    noise = root[:, :2] @ root[:, :2].T
    model = ss.linear_system(
        3, 3, transition=move, transition_noise=noise, emission=emit, emission_noise=root.T @ root,
        start_mean=[1, 2, 3], start_covariance=[1, 4, 9],
    )  # fmt: skip
    answer = ss.query(model.unroll(2), ["y0[1]", "y1[1]", "y2[1]"])
    state = move @ np.diag([1, 4, 9]) @ move.T + noise
    np.testing.assert_allclose(answer.mean, emit @ move @ [1, 2, 3])
    np.testing.assert_allclose(answer.covariance, emit @ state @ emit.T + root.T @ root)


def test_impute_fills_blanks_from_both_sides():
    chain = ss.markov_chain(["a", "b"], [[0.9, 0.1], [0.1, 0.9]])
    table = pl.DataFrame({"x": ["a", None, "b", None, "b"], "t": [0, 1, 9, 10, 11]})
    assert ss.impute(chain, table, time="t")["x"].to_list() == list("aabbb")


def test_samples_under_evidence_and_interventions():
    given = ss.sample(casino(), 3, given={"y": [2, None, 2]}, sequences=4000, seed=0)
    expected = ss.smooth(casino(), {"y": [2, None, 2]}, "x")["x=1"]
    np.testing.assert_allclose(
        given["x"].to_numpy().reshape(-1, 3).mean(axis=0), expected, atol=0.03
    )
    forced = ss.sample(casino(), 2, do={"x": [None, 1]}, sequences=4000, seed=0)
    np.testing.assert_allclose(
        forced["x"].to_numpy().reshape(-1, 2).mean(axis=0), [0.35, 1], atol=0.03
    )


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("second order", "exact"), ("regimes", "exact"), ("static", "exact"),
        ("switching ar", "exact"),
        ("kalman", ss.Particles(50)), ("coupled", ss.Factored()),
    ],
)  # fmt: skip
def test_a_saved_tracker_goes_on_as_if_it_had_not_stopped(name, method, tmp_path):
    model, table = example(name, 1, lengths=[30])
    tracker, file, sizes = ss.Tracker(model, method=method), tmp_path / "t.json", []
    for row in table.iter_rows(named=True):
        tracker.save(file)
        sizes.append(file.stat().st_size)
        copies = ss.Tracker.load(file), pickle.loads(pickle.dumps(tracker))
        expected = tracker.update(row)
        assert [each.update(row) for each in copies] == [expected] * 2
        assert copies[0].log_likelihood == tracker.log_likelihood
    assert min(sizes[-5:]) < 1.2 * sizes[4]


def test_a_tracker_survives_a_bad_step_and_refuses_a_bad_file(tmp_path):
    tracker = ss.Tracker(casino().with_cpd("y", [[0.5, 0.5, 0]] * 2))
    before = tracker.update({"y": 0})
    for step, error in (
        ({"y": 2}, ss.ImpossibleEvidence),
        ({"y": 9}, ss.DataError),
        ({"z": 0}, ss.DataError),
    ):
        with pytest.raises(error):
            tracker.update(step)
    assert (tracker.steps, tracker.beliefs) == (1, before)
    tracker.save(file := tmp_path / "t.json")
    saved = json.loads(file.read_text())
    for change in (
        {"recent": saved["recent"] | {"y": [[1], [77]]}},
        {"arrays": {}},
        {"method": "x"},
    ):
        file.write_text(json.dumps(saved | change))
        with pytest.raises(ss.FormatError):
            ss.Tracker.load(file).update({"y": 0})


def test_a_saved_tracker_does_not_depend_on_the_order_of_its_keys(tmp_path):
    model = ss.DynamicNetwork("q[t-1], b[t-1] -> q, b; q -> a", {"q": 2, "b": 3, "a": 2})
    random = np.random.default_rng(0)
    for name in model.cpd_names:
        model = model.with_cpd(name, rows_of(random, model.template.family(name).shape, 0))
    tracker, file = ss.Tracker(model), tmp_path / "t.json"
    tracker.update({"a": 1})
    tracker.save(file)
    file.write_text(json.dumps(json.loads(file.read_text()), sort_keys=True))
    assert ss.Tracker.load(file).update()["b"][0] == pytest.approx(tracker.update()["b"][0])


def test_a_pandas_table_is_matched_by_its_labels():
    table = pd.DataFrame([[0.1, 0.9], [0.3, 0.7]], index=["b", "a"], columns=["b", "a"])
    model = ss.hmm(["a", "b"], {"y": table}, transitions=table, start=table.loc["b"])
    assert [model.cpd(name).row("a")["a"] for name in "xy"] == [0.7, 0.7]
    assert model.initial("x").row()["a"] == 0.9
    system = ss.linear_system(["a", "b"], transition=table, transition_noise=1)
    assert system.cpd("a").slopes == {"a[t-1]": 0.7, "b[t-1]": 0.3}
    normal = ss.MultivariateGaussian(["a", "b"], table, table.loc["b"], form="diagonal")
    found = ss.hmm(["a", "b"], {"y": normal}).cpd("y")
    assert (found.mean["b"], found.covariance["a"]) == ([0.9, 0.1], [0.9, 0.1])


def test_a_lone_column_is_its_own_evidence():
    chain = ss.markov_chain(None, {"a": [0.99, 0.01], "b": [0.01, 0.99]})
    assert ss.smooth(chain, {"x": ["b", None, "b"]}, "x")["x=b"].min() > 0.999
    assert ss.smooth(casino(), {"x": [1], "y": [None]}, "x")["x=1"][0] == 1


@pytest.mark.parametrize(("count", "outward"), [(100, 0.7), (40, 0.9), (1000, 0.9)])
def test_the_stationary_distribution_of_a_chain_that_hardly_mixes(count, outward):
    moves = np.zeros((count, count))
    for state in range(count):
        down = outward if state < count / 2 else 1 - outward
        moves[state, max(state - 1, 0)] += down
        moves[state, min(state + 1, count - 1)] += 1 - down
    ends = ss.stationary(ss.markov_chain(count, moves)).probabilities[[0, -1]]
    assert ends == pytest.approx([(2 - 1 / outward) / 2] * 2)


def test_the_outputs_of_a_gap_do_not_sway_the_path():
    emission, moves = [[0.4, 0.2, 0.2, 0.2], [0.05, 0.95, 0, 0]], np.eye(2) * 0.98 + 0.01
    model = ss.hmm(2, {"y": emission}, start=[0.5, 0.5], transitions=moves)
    for k in (None, 1):
        path = ss.decode(model, {"t": [0, 20, 40], "y": [0, 0, 0]}, k=k, time="t")
        assert path["x"].to_list() == path["y"].to_list() == [0, 0, 0]


def test_an_observed_logistic_variable_keeps_its_value():
    cpds = {"u": [0.5, 0.5], "b": ss.Logistic({"u": 1}, -0.3)}
    data = {"u": [0, 0, 0], "b": [None, 1, 1]}
    model = ss.DynamicNetwork("u -> b", {"u": 2, "b": 2}, cpds, static="u")
    assert ss.decode(model, data)["b"].to_list() == [0, 1, 1]
    assert ss.smooth(model, data, "b", use_target=True)["b=1"].to_list()[1:] == [1, 1]
    assert ss.log_likelihood(model, data, method=ss.Factored()) == pytest.approx(
        ss.log_likelihood(model, data)
    )
    static = ss.BayesianNetwork("u -> b", {"u": 2, "b": 2}, cpds)
    assert ss.decode(static, {"u": [0, 0], "b": [1, 1]})["b"].to_list() == [1, 1]


def test_a_static_number_that_only_static_ones_depend_on():
    cpds = {
        "a": ss.Gaussian(0, 1),
        "b": ss.Gaussian(0, 1, {"a": 1}),
        "x": ss.Gaussian(0, 1, {"b": 1}),
    }
    model = ss.DynamicNetwork("a -> b -> x", cpds=cpds, static=["a", "b"])
    assert ss.smooth(model, {"b": [1.0, 1], "x": [1.0, 2]}, "a").row(1) == pytest.approx(
        (0.5, 0.5**0.5)
    )


def test_the_state_of_a_switching_autoregression_far_ahead():
    model, table = example("switching ar", 0, lengths=[5])
    assert ss.forecast(model, table, "x", 200).row(-1)[2:] == pytest.approx(
        ss.stationary(model).probabilities
    )


def test_a_new_tracker_forecasts_from_the_start():
    ahead = ss.Tracker(casino()).forecast("x", 2)
    assert ahead["x=0"].to_list() == pytest.approx([0.65, 0.65 * 0.8 + 0.35 * 0.25])
