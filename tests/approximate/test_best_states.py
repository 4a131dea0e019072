"""Cuts, matchings, and proofs for models that are too wide to eliminate."""

from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest

import sepset as ss
from sepset.inference.approximate import exactly
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.field import Field
from sepset.inference.evidence import condition
from sepset.inference.optimisation.branching import Node, Search
from sepset.inference.optimisation.dual import Dual
from sepset.inference.optimisation.islands import by_islands
from sepset.inference.optimisation.search import best, explore
from tests.approximate.cases import Truth, dense, random_markov, spin_glass
from tests.oracle import close, shared


@pytest.fixture
def no_elimination(monkeypatch):
    monkeypatch.setattr(exactly, "seconds_for", lambda order: 1e9)


def associative(seed, size, edges):
    rng = np.random.default_rng(seed)
    pairs = np.array([rng.permutation(size)[:2] for _ in range(edges)])
    tables = rng.normal(size=(edges, 2, 2)).round(seed % 3)  # Rounding makes ties.
    excess = tables[:, 0, 1] + tables[:, 1, 0] - tables[:, 0, 0] - tables[:, 1, 1]
    tables[:, 0, 0] += excess.clip(0) * 1.5
    tables[: seed % 4, 0, 1] = -np.inf
    return ss.pairwise_network(pairs, tables, 2 * rng.normal(size=(size, 2)))


@pytest.mark.parametrize("seed", range(24))
def test_a_graph_cut_finds_the_optimum(seed):
    model = associative(seed, 12 if seed < 16 else 90, 30 if seed < 16 else 150)
    found = ss.most_likely(model, {"0": 1}, method=ss.GraphCut())
    assert found.exact
    close(found.log_score, ss.most_likely(model, {"0": 1}, method=ss.Exact("min-fill")).log_score)


def test_a_wide_associative_grid_is_solved_exactly_by_default():
    model = ss.ising_grid((60, 60), 0.6, np.random.default_rng(0).normal(size=(60, 60)))
    found, dual = ss.most_likely(model), ss.most_likely(model, method=ss.DualDecomposition())
    assert found.exact and dual.exact
    close(found.log_score, dual.log_score, 1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_no_expansion_improves_on_the_result(seed):
    unary = np.random.default_rng(seed).normal(size=(2, 4, 4))
    model = ss.metric_grid((2, 4), 4, 0.6, unary, truncate=2)
    found, logs = ss.most_likely(model, method=ss.AlphaExpansion()), Truth(model).logs
    assert found.converged and found.bound >= logs.max() - 1e-9
    for label in range(4):
        moves = product(*((state, label) for state in found.values()))
        assert max(logs[move] for move in moves) <= found.log_score + 1e-9


@pytest.mark.parametrize("method", ["exact", "approximate", ss.Matching()])
def test_a_matching_is_solved_by_assignment(method):
    scores = np.random.default_rng(0).normal(size=(6, 7))
    scores[1, :3] = -np.inf
    found = ss.most_likely(ss.matching_network(scores), {"0": 5}, method=method)
    allowed = (each for each in permutations(range(7), 6) if each[0] == 5)
    close(found.log_score, max(scores[range(6), each].sum() for each in allowed))
    large = ss.most_likely(ss.matching_network(np.eye(60)), method=method)
    assert large.exact and list(large.values()) == list(range(60))


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (ss.GraphCut(), "binary variables"),
        (ss.Matching(), "not a matching"),
        (ss.AlphaExpansion(), "at most two"),
        (ss.Gibbs(), "does not give the best joint state"),
    ],
)
def test_a_method_that_does_not_suit_says_why(method, message):
    with pytest.raises(ss.ModelError, match=message):
        ss.most_likely(random_markov(0, cards=(3,)), method=method)


def test_cycles_close_a_frustrated_loop():
    model = ss.pairwise_network([(0, 1), (1, 2), (2, 0)], [[0, 1], [1, 0]])
    loose, tight = (
        ss.most_likely(model, method=ss.DualDecomposition(cycles=c)) for c in (False, True)
    )
    assert (loose.log_score, loose.exact, tight.exact) == (2, False, True)
    close(loose.gap, 1)


@pytest.mark.parametrize("seed", range(15))
def test_search_alone_proves_the_optimum(seed, no_elimination):
    models = [
        random_markov(seed, 14, 40, zeros=0.15 * (seed % 2)),
        dense(seed, 9, 3),
        spin_glass(seed, 4),
    ]
    model, score = models[seed % 3], Truth(models[seed % 3]).best
    field = Field.of(condition(model, None), None, model.layout)
    for found in (
        ss.most_likely(model, method=ss.BranchAndBound(cycles=bool(seed % 2), max_iter=10**6)),
        best(field, Budget.counted(100)),
    ):
        close([found.bound, found.log_score if hasattr(found, "log_score") else found.score], score)


@pytest.mark.parametrize("effort", [1, 5, 30, 200])
def test_a_search_that_is_cut_short_keeps_a_true_bound(effort, no_elimination):
    model = dense(0, 18, strength=2)
    truth = Truth(model)
    for method in (
        ss.BranchAndBound(max_iter=effort),
        ss.BranchAndBound(cycles=True, max_iter=effort),
    ):
        found = ss.most_likely(model, method=method)
        assert found.log_score <= truth.best + 1e-9 <= found.bound + 2e-9
    found = best(Field.of(condition(model, None), None, model.layout), Budget.counted(effort / 500))
    assert found.score <= truth.best + 1e-9 <= found.bound + 2e-9


def test_search_proves_that_nothing_is_possible(no_elimination):
    edges = [(a, b) for a in range(4) for b in range(a)] + [(3, 4)]
    pigeons = ss.pairwise_network(edges, np.where(np.eye(3), -np.inf, 0))
    with pytest.raises(ss.ImpossibleEvidence):
        ss.most_likely(pigeons, method=ss.BranchAndBound())


def test_without_a_proof_the_default_refuses_and_names_the_alternative():
    model = dense(0, 70)
    with pytest.raises(ss.TooLarge, match="method='approximate'"):
        ss.most_likely(model)
    found = ss.most_likely(model, method="approximate", max_iter=100)
    assert not found.exact and found.gap > 0 and "bound=" in repr(found)


@pytest.mark.parametrize(
    ("name", "optimum"),
    [
        ("pdb1aho", -45.492654),
        ("GeomSurf-7-gm256", -1078.430 / np.log(10)),
        ("Segmentation_12", -22.214),
    ],
)
def test_published_optima(name, optimum):
    found = ss.most_likely(ss.read(shared(f"uai/map/{name}.uai.gz")))
    assert found.exact
    close(found.log_score / np.log(10), optimum, 5e-4)


@pytest.mark.parametrize("penalty", [1e12, 1e30, np.inf])
def test_a_huge_penalty_drowns_nothing_in_a_cut(penalty):
    edges = [(a, b) for a in range(40) for b in range(a)]
    found = ss.most_likely(ss.pairwise_network(edges, [[0, -penalty], [0, 0]], [0, 1e-3]))
    close(found.log_score, 0.04)
    for seed in range(1, 4):
        factors = [
            ss.Factor.from_logs(f.variables, f.log_values.clip(-penalty))
            for f in associative(seed, 12, 30).factors
        ]
        model = ss.MarkovNetwork(factors=[*factors, ss.Factor.from_logs("5", [0, -1e16])])
        close(ss.most_likely(model, method=ss.GraphCut()).log_score, Truth(model).best)


def test_a_small_noisy_cpd_is_no_obstacle():
    cpds = {
        "flu": [0.9, 0.1],
        "cold": [0.7, 0.3],
        "fever": ss.NoisyOr({"flu": 0.8, "cold": 0.3}, leak=0.01),
    }
    model = ss.BayesianNetwork("flu, cold -> fever", dict.fromkeys(cpds, 2), cpds)
    assert ss.most_likely(model, {"fever": 1}, method=ss.BranchAndBound()) == ss.most_likely(
        model, {"fever": 1}
    )


def test_a_method_whose_decodings_are_all_impossible_still_answers():
    for seed in range(30):
        model = random_markov(seed, 8, 20, zeros=0.5, cards=(3,))
        assert ss.most_likely(model, method=ss.DualDecomposition(max_iter=1)).log_score > -np.inf


@pytest.mark.parametrize("seed", range(4))
def test_islands_give_a_true_bound_below_the_dual(seed):
    model = ss.potts_grid((6, 80), 4, 1.0, np.random.default_rng(seed).normal(size=(6, 80, 4)))
    optimum = ss.most_likely(model, method=ss.Exact("min-fill")).log_score
    search = Search(Field.of(condition(model, None), None, model.layout), prunes=False)
    node = search.narrowed(Node(Dual(search.field)), replace(Budget.counted(1), iterations=8))
    found = by_islands(search, node, Budget.counted(5), explore)
    assert search.score - 1e-9 <= optimum <= found.bound + 1e-9 < node.bound
