"""`method="approximate"`, for one evidence set and for the rows of a table."""

import json
import pickle

import numpy as np
import pytest

import sepset as ss
from sepset.cli import asking
from sepset.cli.main import run
from sepset.inference.approximate import exactly, verbs
from sepset.inference.propagation import mini_buckets
from tests.approximate.cases import Truth, dense, possible_evidence, random_markov
from tests.oracle import close, random_network, random_rows, same_tables

BP = ss.BeliefPropagation(tol=1e-11)


@pytest.fixture
def all_too_wide(monkeypatch):
    monkeypatch.setattr(verbs.Question, "_exactly", lambda *_: None)
    monkeypatch.setattr(exactly, "seconds_for", lambda order: 1e9 if order.entries > 30 else 1e-3)
    monkeypatch.setattr(mini_buckets, "_MOST_ENTRIES", 150)


def test_it_is_exact_where_that_is_cheap(late):
    given, asked = {"Rain": "yes"}, {"method": "approximate", "time_limit": 1}
    for verb in (ss.marginals, ss.most_likely, ss.log_evidence, ss.log_partition):
        found = verb(late, given, **asked)
        assert found.exact and found.converged and found == verb(late, given)


@pytest.mark.parametrize("seed", range(6))
def test_it_is_close_where_nothing_is_cheap(seed, all_too_wide):
    zeros = 0.1 * (seed % 2)
    model = (
        random_markov(seed, 14, 30, zeros=zeros) if seed < 4 else random_network(seed, 13, zeros)
    )
    given, asked = possible_evidence(model, seed), {"method": "approximate", "max_iter": 3000}
    truth = Truth(model, given)
    assert truth.error(ss.marginals(model, given, **asked)) < 0.02
    total = ss.log_partition(model, given, **asked)
    assert total.bounds[0] - 1e-9 <= truth.log_z <= total.bounds[1] + 1e-9
    close(total, truth.log_z, 0.03)
    close(ss.log_evidence(model, given, **asked), truth.log_z - Truth(model).log_z, 0.05)
    close(ss.most_likely(model, given, **asked).log_score, truth.best)
    names = list(model.variables[-2:])
    close(ss.query(model, names, given, **asked).probabilities, truth.marginal(*names), 0.03)
    best = ss.most_likely(model, given, names, **asked)
    assert best.log_score - 1e-9 <= truth.summed(names).max() <= best.bound + 1e-9


def test_a_wide_magnet_has_the_free_energy_of_its_formula():
    """Curie-Weiss: Z is a sum over the number of ones."""
    from scipy import special

    size, ones = 60, np.arange(61)
    edges = [(a, b) for a in range(size) for b in range(a)]
    model = ss.pairwise_network(edges, 0.05 * np.eye(2), [0, 0.02])
    agreeing = special.comb(ones, 2) + special.comb(size - ones, 2)
    logs = np.log(special.comb(size, ones)) + 0.05 * agreeing + 0.02 * ones
    found = ss.log_partition(model, method="approximate", max_iter=4000)
    assert not found.exact and pickle.loads(pickle.dumps(found)).bounds == found.bounds
    close(found, special.logsumexp(logs), 0.1)
    answer = ss.query(model, "0", method="approximate", max_iter=4000)
    close(answer[1], special.softmax(logs) @ ones / size, 0.04)


def test_with_no_time_to_sample_it_says_so():
    found = ss.marginals(dense(0, 60, strength=0.05), method="approximate", max_iter=5)
    assert "no time to check" in repr(found)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"method": "fast"}, "'exact', 'approximate'"),
        ({"method": ss.Gibbs}, "Gibbs()"),
        ({"time_limit": 3}, "for method='approximate'"),
        ({"method": "approximate", "time_limit": 0}, "more than zero"),
        ({"method": "approximate", "max_iter": 0.5}, "whole number"),
        ({"method": "approximate", "interval": 0.9}, "exact method"),
        ({"method": ss.GraphCut()}, "does not give marginals"),
    ],
)
def test_a_faulty_request_is_named(late, asked, message):
    with pytest.raises(ss.ModelError, match=message):
        ss.marginals(late, **asked)


def tree_with_numbers():
    cpds = {"a": [0.3, 0.7], "b": [[0.8, 0.2, 0], [0.1, 0.4, 0.5]], "c": [[0.9, 0.1], [0.3, 0.7]]}
    cpds |= {"x": ss.Gaussian({0: -1, 1: 0, 2: 2}, sd=1), "d": ss.NoisyOr({"c": 0.7}, leak=0.1)}
    return ss.BayesianNetwork("a -> b -> x; a -> c -> d", {"a": 2, "b": 3, "c": 2, "d": 2}, cpds)


def test_rows_are_exact_on_a_tree():
    model = tree_with_numbers()
    rows = random_rows(model, 0, 150)
    for targets in (["a"], ["c", "x"]):
        found, exact = ss.predict(model, rows, targets, method=BP), ss.predict(model, rows, targets)
        assert found["converged"].all()
        close(found.drop("converged").to_numpy(), exact.to_numpy(), 1e-8)
    with pytest.raises(ss.ImpossibleEvidence, match="row"):
        ss.predict(model, [{"a": 1, "b": 1}, {"a": 0, "b": 2}], "c", method=BP)


def test_each_row_gets_what_it_would_alone():
    model = random_network(3, 12)
    rows, target = random_rows(model, 0, 40, 0.6), "v2"
    found = ss.predict(model, rows, target, method=BP)
    for row, answer in zip(rows, found.rows(), strict=True):
        given = {name: s for name, s in row.items() if s is not None and name != target}
        close(ss.query(model, target, given, method=BP), answer[1:-1], 1e-7)
    assert not ss.predict(model, rows, target, method=ss.BeliefPropagation(max_iter=1))[
        "converged"
    ].all()


def test_an_approximate_e_step_is_exact_on_a_tree():
    model = tree_with_numbers()
    rows = [
        row | {"n": 1 + i % 3} for i, row in enumerate(random_rows(model, 1, 200, hidden=["a"]))
    ]
    asked = {"max_iter": 3, "tol": 0, "weights": "n"}
    found, exact = ss.fit(model, rows, inference=BP, **asked), ss.fit(model, rows, **asked)
    close(found.known_values(), exact.known_values(), 1e-8)
    close(found.report.trace, exact.report.trace, 1e-6)
    assert "belief propagation" in found.report.method
    assert any("approximate" in note for note in found.report.notes)


def test_the_e_step_stays_exact_where_that_is_cheap():
    model = random_network(0, 8)
    rows = random_rows(model, 0, 100)
    found = ss.fit(model, rows, inference="approximate")
    assert found.report.method == "EM"
    same_tables(found, ss.fit(model, rows))


def test_an_approximate_e_step_fits_what_exact_inference_cannot():
    rng, causes = np.random.default_rng(0), [f"c{i}" for i in range(70)]
    parents = {f"e{i}": rng.permutation(causes)[:2].tolist() for i in range(500)}
    states, tie = dict.fromkeys([*causes, *parents], 2), {"effect": list(parents)}

    def network(chances):
        cpds = dict.fromkeys(causes, (0.7, 0.3)) | {"effect": np.dstack([1 - chances, chances])}
        return ss.BayesianNetwork(dict.fromkeys(causes, ()) | parents, states, cpds, tie=tie)

    truth = np.array([[0.1, 0.5], [0.6, 0.9]])
    rows, start = ss.sample(network(truth), 32, seed=0).drop(causes), network(0.25 + truth / 2)
    with pytest.raises(ss.TooLarge):
        ss.fit(start, rows, fixed=causes)
    fitted = ss.fit(start, rows, fixed=causes, inference="approximate", tol=1e-3)
    close(fitted.cpd("effect").values[..., 1], truth, 0.04)


def test_the_commands(tmp_path, capsys, late):
    def printed(*words):
        assert run([*map(str, words)]) == 0
        return capsys.readouterr().out

    ss.write(dense(0, 12), grid := tmp_path / "dense.toml")
    asked = ("--method", "gibbs", "--max-iter", 200)
    document = json.loads(printed("query", grid, "0", "1", *asked, "--json"))
    assert document["exact"] is False and document["diagnostics"]["iterations"] == 200
    assert set(document["standard_errors"]) == set(document["marginals"]) == {"0", "1"}
    assert "Approximate, by" in printed("query", grid, "0", "1", "--joint", *asked)
    document = json.loads(
        printed("most-likely", grid, "--method", "dual", "--max-iter", 2, "--json")
    )
    assert document["assignments"][0]["bound"] > document["assignments"][0]["log_score"]
    printed("query", grid, "--method", "mean-field", "-o", tmp_path / "z.PR")
    assert ss.read_result(tmp_path / "z.PR", ss.read(grid)) < ss.log_partition(ss.read(grid))
    ss.write(late, model := tmp_path / "late.toml")
    (data := tmp_path / "rows.csv").write_text("Carrier,Rain\nvan,yes\nbike,\n")
    assert "converged" in printed("predict", model, data, "-t", "Late", "--method", "bp")
    assert "belief propagation" in printed("fit", model, data, "--inference", "bp")
    for words in (
        ["--method", "fast"],
        ["--time-limit", "3"],
        [*map(str, asked), "--seconds", "1"],
    ):
        assert run(["query", str(grid), *words]) == 2


def test_rows_of_a_wide_grid_get_messages():
    found = ss.predict(ss.ising_grid((40, 40), 0.2), [{"r0c0": 1}], "r0c1", method="approximate")
    close(found["r0c1=1"][0], 0.6, 0.01)


def test_no_event_has_a_probability_above_one():
    method = ss.AnnealedImportance(max_iter=20, seed=4)
    found = ss.log_evidence(ss.ising_grid((10, 10), 0.8), {"r0c0": 1}, method=method)
    assert found <= found.bounds[1] == 0


def test_an_exact_query_keeps_its_own_limit_for_ln_z(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(asking, "_BRIEFLY", ss.Exact(seconds=0))
    ss.write(model := dense(0, 8), path := tmp_path / "dense.toml")
    assert run(["query", str(path), "0", "--json"]) == 0
    close(json.loads(capsys.readouterr().out)["log_partition"], Truth(model).log_z)


def test_the_command_samples_a_matching(tmp_path, capsys):
    model = ss.matching_network(np.random.default_rng(0).normal(size=(4, 4)))
    ss.write(model, path := tmp_path / "matching.toml")
    assert (
        run(["query", str(path), "--method", "augmenting-path", "--max-iter", "5000", "--json"])
        == 0
    )
    found = json.loads(capsys.readouterr().out)["marginals"]["0"]
    close(list(found.values()), Truth(model).marginal("0"), 0.02)
