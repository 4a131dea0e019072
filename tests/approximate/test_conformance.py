"""What every engine must do, for each of the questions that it answers."""

import math

import numpy as np
import pytest

import sepset as ss
from tests.approximate.cases import Truth, possible_evidence, random_markov, random_tree
from tests.oracle import close, random_network

BP = [
    ss.BeliefPropagation(schedule=schedule, cluster_size=size, damping=damping)
    for size in (None, 12)
    for schedule, damping in (
        ("sequential", None),
        ("synchronous", None),
        ("tree", None),
        ("residual", None),
        ("residual", 0.3),
    )
]
SAMPLERS = [
    ss.Gibbs(max_iter=300),
    ss.Gibbs(max_iter=300, block_size=12),
    ss.Gibbs(max_iter=300, sampled="auto", block_size=8),
    ss.Gibbs(max_iter=1500, tempering=True),
    ss.ImportanceSampling(max_iter=20_000, cluster_size=6),
    ss.ImportanceSampling(max_iter=20_000, cluster_size=6, resample=True),
]
MARGINALS = [*BP, *SAMPLERS, ss.MeanField(), ss.MiniBuckets(cluster_size=6)]
TOTALS = [
    *SAMPLERS[-2:],
    ss.AnnealedImportance(max_iter=300),
    ss.MiniBuckets(cluster_size=6),
    ss.MeanField(),
    *BP[::5],
]
OPTIMISERS = [
    *(
        ss.DualDecomposition(parts=parts, update=update, max_iter=60)
        for parts in ("factors", "trees", 12)
        for update in ("coordinate", "subgradient")
    ),
    ss.DualDecomposition(cycles=True, max_iter=60),
    ss.BranchAndBound(),
    ss.BranchAndBound(cycles=True),
    ss.LocalSearch(),
    ss.Annealing(max_iter=100),
    ss.MiniBuckets(cluster_size=6, max_iter=5),
    *BP[::5],
]


def problems(count=6):
    """Markov and Bayesian, with and without zeros and evidence."""
    for seed in range(count):
        zeros = 0.25 * (seed % 3 == 0)
        for model in (random_markov(seed, zeros=zeros), random_network(seed, 8, zeros)):
            given = possible_evidence(model, seed, seed % 3)
            yield model, given, Truth(model, given)


def each_of(methods):
    return pytest.mark.parametrize("method", methods, ids=lambda each: type(each).__name__)


@each_of(MARGINALS)
def test_marginals_are_distributions_that_keep_the_evidence(method):
    for model, given, truth in problems():
        found = ss.marginals(model, given, method=method)
        assert list(found) == list(model.variables)
        for name, answer in found.items():
            assert answer.exact == found.exact
            close(answer.probabilities.sum(), 1)
            assert answer.probabilities.min() >= 0
            assert name not in given or answer[given[name]] == 1
        assert truth.error(found) < (1e-9 if found.exact else 1.01)
        assert found.exact or "Approximate" in repr(found)


@each_of(SAMPLERS)
def test_samplers_are_right_within_their_standard_errors(method):
    scores = []
    for model, given, truth in problems():
        found = ss.marginals(model, given, method=method)
        assert truth.error(found) < 0.04
        for name in model.variables:
            errors = np.array(list(found[name].standard_errors.values()))
            gaps = found[name].probabilities - truth.marginal(name)
            assert (np.abs(gaps) < 7 * errors + 2e-3).all()
            scores += (gaps[errors > 1e-5] / errors[errors > 1e-5]).tolist()
    assert 0.5 < np.median(np.abs(scores)) / 0.674 < 1.7


@each_of([SAMPLERS[0], SAMPLERS[-2], BP[0], BP[5]])
def test_joint_answers_on_trees(method):
    for seed in range(3):
        model = random_tree(seed, zeros=0.2 * (seed % 2))
        found = ss.query(model, ["v3", "v1"], method=method)
        close(found.probabilities, Truth(model).marginal("v3", "v1"), 0.02)


@each_of(TOTALS)
def test_ln_z_is_within_its_bounds_and_errors(method):
    for model, given, truth in problems():
        found = ss.log_partition(model, given, method=method)
        lower, upper = found.bounds
        assert lower - 1e-9 <= truth.log_z <= upper + 1e-9
        assert math.isfinite(found)
        if found.exact or found.diagnostics.standard_error is not None:
            close(
                found,
                truth.log_z,
                1e-9 if found.exact else 1e-6 + 5 * found.diagnostics.standard_error,
            )


@each_of(OPTIMISERS)
def test_best_states_score_what_they_say_and_bounds_hold(method):
    hits = 0
    for model, given, truth in problems(9):
        found = ss.most_likely(model, given, method=method)
        assert dict(found).items() >= given.items()
        close(found.log_score, truth.score(found))
        assert -math.inf < found.log_score <= found.bound >= truth.best - 1e-8
        assert found.exact == (found.gap == 0)
        hits += found.log_score > truth.best - 1e-8
    assert hits >= 15


@each_of([*BP, ss.MiniBuckets(cluster_size=27)])
@pytest.mark.parametrize(("strength", "zeros"), [(1, 0), (1, 0.3), (900, 0), (900, 0.3)])
def test_messages_are_exact_on_trees(method, strength, zeros):
    for seed in range(3):
        model = random_tree(seed, strength=strength, zeros=zeros)
        truth, found = Truth(model), ss.marginals(model, method=method)
        assert found.converged and truth.error(found) < 1e-5
        close(ss.log_partition(model, method=method), truth.log_z, 1e-4)
        close(ss.most_likely(model, method=method).log_score, truth.best, 1e-8)


@each_of([*BP[::5], *SAMPLERS[::4], ss.MeanField(), ss.MiniBuckets(), ss.LikelihoodWeighting()])
def test_impossible_evidence_is_an_error(method):
    model = ss.BayesianNetwork(
        "Power -> Lamp, Fan",
        {"Power": ["off", "on"], "Lamp": ["dark", "lit"], "Fan": 2},
        {"Power": [0.1, 0.9], "Lamp": [[1, 0], [0.05, 0.95]], "Fan": [[1, 0], [0.4, 0.6]]},
    )
    with pytest.raises(ss.Error, match="impossible"):
        ss.query(model, "Fan", {"Power": "off", "Lamp": "lit"}, method=method, max_iter=10)


@each_of([*SAMPLERS, ss.Approximate(max_iter=50)])
def test_a_seed_and_iterations_fix_the_answer_on_any_threads(method, monkeypatch):
    model, answers = random_markov(1, 30, 200, 0.3, cards=(3, 4)), []
    for threads, seed in (("1", 5), ("3", 5), ("3", 6)):
        monkeypatch.setenv("SEPSET_THREADS", threads)
        found = ss.query(model, "v0", method=method, seed=seed, max_iter=200)
        answers.append(list(found.values()))
    assert answers[0] == answers[1]
    assert answers[1] != answers[2]


@each_of([*BP[::5], ss.MiniBuckets(cluster_size=9), ss.Approximate(max_iter=2), ss.MeanField()])
def test_zeros_that_conflict_only_around_loops_are_noticed(method):
    edges = [(a, b) for a in range(4) for b in range(a)]
    pigeons = ss.pairwise_network([*edges, (3, 4)], np.where(np.eye(3), -np.inf, 0))
    with pytest.raises(ss.ImpossibleEvidence):
        ss.marginals(pigeons, method=method)
    assert ss.log_partition(pigeons, method=method) == -math.inf
