"""What is particular to each sampler, and what it says of itself."""

import math
import sys
import types
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from scipy import integrate, special, stats

import sepset as ss
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.field import Field
from sepset.inference.evidence import condition
from sepset.inference.propagation import mini_buckets
from sepset.inference.sampling.importance import Sampler
from sepset.inference.sampling.proposals import propagated
from tests.approximate.cases import Truth, dense, possible_evidence, random_markov, spin_glass
from tests.oracle import close, random_network

XOR = ss.BayesianNetwork(
    "x1, x2 -> y",
    {"x1": 2, "x2": 2, "y": 2},
    {"x1": [0.3, 0.7], "x2": [0.6, 0.4], "y": [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]},
)


def test_the_default_sampler_crosses_an_xor():
    found = ss.query(XOR, "x1", {"y": 1}, method=ss.Gibbs())
    assert found.converged and not found.exact
    close(found, [0.12 / 0.54, 0.42 / 0.54])


def test_single_site_chains_never_cross_it_and_say_so():
    found = ss.query(XOR, "x1", {"y": 1}, method=ss.Gibbs(blocks="single", max_iter=500))
    assert not found.converged and found.diagnostics.r_hat > 2
    assert (np.ptp(found.diagnostics.draws["x1"], axis=1) == 0).all()


def test_given_blocks_and_collapsing_cross_it():
    for method in (ss.Gibbs(blocks=[["x1", "x2"]]), ss.Gibbs(sampled=["x1"])):
        close(ss.query(XOR, "x2", {"y": 1}, method=method), [0.42 / 0.54, 0.12 / 0.54])


def test_the_default_copes_with_a_long_chain_of_parities():
    bits, rng = [f"b{i}" for i in range(24)], np.random.default_rng(0)
    even = np.indices([2] * 3).sum(axis=0) % 2 == 0
    factors = [ss.Factor(bits[i : i + 3], even) for i in range(0, 22, 2)]
    model = ss.MarkovNetwork(factors=factors + [ss.Factor(b, rng.uniform(1, 3, 2)) for b in bits])
    found, exact = ss.marginals(model, method=ss.Gibbs(max_iter=300)), ss.marginals(model)
    assert found.converged
    close([found[b][1] for b in bits], [exact[b][1] for b in bits], 0.01)


def magnet(size, coupling):
    edges = [(a, b) for a in range(size) for b in range(a)]
    return ss.pairwise_network(edges, coupling * np.eye(2), [0, 0.06])


def test_chains_in_two_modes_are_not_converged_until_tempering_joins_them():
    model = magnet(16, 1.0)
    stuck = ss.marginals(model, method=ss.Gibbs(tempering=False, max_iter=400))
    assert not stuck.converged and "not mixed" in repr(stuck)
    found = ss.marginals(model, method=ss.Gibbs(max_iter=8000))
    assert found.converged and "tempering" in found.diagnostics.method
    assert Truth(model).error(found) < 0.03


def test_too_few_sweeps_are_not_converged():
    assert not ss.marginals(spin_glass(0, 4), method=ss.Gibbs(max_iter=3)).converged


def test_chains_that_share_their_only_start_are_not_converged(monkeypatch):
    from sepset.inference.sampling.gibbs import Sweeper

    monkeypatch.setattr(Sweeper, "_impossible", lambda _: np.ones(64, bool))
    found = ss.query(XOR, "x1", {"y": 1}, method=ss.Gibbs(blocks="single", max_iter=100))
    assert not found.converged and "started apart" in repr(found)


def test_draws_follow_the_joint_distribution():
    model = random_markov(2, 4, 8, cards=(2, 3))
    draws = ss.marginals(model, method=ss.Gibbs(blocks="single", max_iter=3000)).diagnostics.draws
    expected = Truth(model).marginal(*model.variables)
    cells = np.ravel_multi_index([draws[name].ravel() for name in model.variables], expected.shape)
    counts = np.bincount(cells, minlength=expected.size)
    assert stats.chisquare(counts, expected.ravel() * counts.sum()).pvalue > 0.001


@pytest.mark.parametrize(("version", "nested"), [("0.23.4", False), ("1.0.0", True)])
def test_draws_go_to_arviz(version, nested, monkeypatch):
    arviz = types.SimpleNamespace(__version__=version, from_dict=lambda given: given)
    monkeypatch.setitem(sys.modules, "arviz", arviz)
    found = ss.marginals(spin_glass(0, 2), method=ss.Gibbs(chains=4, max_iter=50)).diagnostics
    posterior = found.to_arviz()["posterior"] if nested else found.to_arviz()
    assert posterior["r0c1"].shape[0] == 4
    with pytest.raises(ss.ModelError, match="Only chains"):
        ss.marginals(spin_glass(0, 2), method=ss.MeanField()).diagnostics.to_arviz()


def test_a_lopsided_proposal_is_corrected_by_its_ratio():
    model = random_markov(3, 4, 7, 0.4, cards=(3,))
    chances = np.array([0.5, 0.3, 0.2])

    def propose(state, random):
        name, new = f"v{random.integers(4)}", int(chances.cumsum().searchsorted(random.random()))
        return {name: new}, math.log(chances[state[name]] / chances[new])

    given = possible_evidence(model, 0, 1)
    found = ss.marginals(model, given, method=ss.MetropolisHastings(propose, max_iter=5000))
    assert Truth(model, given).error(found) < 4 * found.diagnostics.standard_error < 0.08


def test_a_proposal_that_goes_nowhere_has_not_converged():
    idle = ss.MetropolisHastings(lambda state, random: ({}, 0.0), max_iter=100)
    assert not ss.marginals(spin_glass(0, 3, 0.3), method=idle).converged


@pytest.mark.parametrize(
    ("result", "message"),
    [({"r0c0": 1}, "returns"), (({"r9": 1}, 0), "no variable 'r9'"), (({"r0c0": 5}, 0), "5")],
)
def test_a_faulty_proposal_is_named(result, message):
    with pytest.raises(ss.Error, match=message):
        ss.marginals(spin_glass(0, 2), method=ss.MetropolisHastings(lambda *_: result))


@pytest.mark.parametrize("shape", [(2, 2), (5, 5), (3, 6)])
def test_augmenting_paths_sample_matchings(shape):
    scores = 1.5 * np.random.default_rng(0).normal(size=shape)
    scores[0, 1] = -np.inf if shape[0] > 2 else 0
    expected, rows = np.zeros(shape), range(shape[0])
    for states in permutations(range(shape[1]), shape[0]):
        expected[rows, states] += np.exp(scores[rows, states].sum())
    method = ss.MetropolisHastings("augmenting-path", max_iter=8000)
    found = ss.marginals(ss.matching_network(scores), method=method)
    assert found.converged
    close([each.probabilities for each in found.values()], expected / expected[0].sum(), 0.015)


@pytest.mark.parametrize("kind", [ss.LikelihoodWeighting, ss.Rejection])
@pytest.mark.parametrize("seed", range(4))
def test_forward_samplers_agree_with_exact_answers(kind, seed):
    model, method = random_network(seed, 7, 0.2), kind(max_iter=40_000, seed=seed)
    given = possible_evidence(model, seed)
    others = [name for name in model.variables if name not in given]
    given[others[0]] = ss.Likelihood(np.arange(1, len(model.states(others[0])) + 1))
    do = {others[1]: model.states(others[1])[0]} if seed == 0 else None
    found = ss.marginals(model, given, do, method)
    for name, exact in ss.marginals(model, given, do).items():
        errors = np.array(list(found[name].standard_errors.values()))
        assert (np.abs(found[name].probabilities - exact.probabilities) <= 5 * errors + 1e-3).all()
    joint = [ss.query(model, others[2:4], given, do, each) for each in (method, "exact")]
    close(joint[0].probabilities, joint[1].probabilities, 0.03)
    total = ss.log_evidence(model, given, do=do, method=method)
    close(total, ss.log_evidence(model, given, do=do), 5 * total.diagnostics.standard_error + 1e-9)


def test_a_few_heavy_samples_are_not_converged():
    signs = [f"s{i}" for i in range(12)]
    cpds = {"ill": [0.9999, 0.0001]} | dict.fromkeys(signs, ((0.9, 0.1), (0.1, 0.9)))
    model = ss.BayesianNetwork(f"ill -> {', '.join(signs)}", dict.fromkeys(cpds, 2), cpds)
    found = ss.query(
        model, "ill", dict.fromkeys(signs, 1), method=ss.LikelihoodWeighting(max_iter=50_000)
    )
    assert not found.converged


def test_weighted_samples_serve_where_no_exact_method_does():
    model = ss.BayesianNetwork(
        "price -> buys",
        {"buys": ["no", "yes"]},
        {"price": ss.Gaussian(1, sd=2), "buys": ss.Logistic({"price": -1.5}, 0.5)},
    )
    with pytest.raises(ss.NoExactMethod, match="approximate"):
        ss.query(model, "price", {"buys": "yes"})

    def moment(power):
        return integrate.quad(
            lambda x: x**power * stats.norm.pdf(x, 1, 2) * special.expit(0.5 - 1.5 * x), -20, 20
        )[0]

    asked = {"method": "approximate", "max_iter": 200}
    found = ss.query(model, "price", {"buys": "yes"}, **asked)
    assert found.converged and 1e-3 < found.diagnostics.standard_error < 0.01
    close([found.mean, found.cdf(found.quantile(0.3))], [moment(1) / moment(0), 0.3], 0.02)
    close(ss.marginals(model, **asked)["buys"]["yes"], moment(0), 0.005)
    close(ss.log_evidence(model, {"buys": "yes"}, **asked), math.log(moment(0)), 0.01)
    with pytest.raises(ss.ModelError, match="no sample would equal it"):
        ss.query(model, "buys", {"price": 1.0}, method=ss.Rejection())


def test_annealing_lengthens_until_its_weights_are_even():
    model = dense(0, 14, strength=1.5)
    field = Field.of(condition(model, None), (), model.layout)
    found = ss.AnnealedImportance().log_partition(field, Budget.counted(0.5))
    assert found.facts.converged
    close(found.log_z, Truth(model).log_z, 5 * found.facts.standard_error)


@pytest.mark.parametrize("strength", [30, 1000])
@pytest.mark.parametrize("resample", [False, True])
def test_a_proposal_that_misses_the_mode_is_not_converged(strength, resample):
    model = dense(4, 7, 2, strength)
    method = ss.ImportanceSampling(cluster_size=8, max_iter=3000, resample=resample)
    found = ss.log_partition(model, method=method)
    assert not found.converged
    close(found, Truth(model).log_z, 1)


@pytest.mark.parametrize("seed", range(4))
def test_a_proposal_from_messages_is_unbiased(seed, monkeypatch):
    monkeypatch.setattr(mini_buckets, "_MOST_ENTRIES", 120)
    model = random_markov(seed, 12, 30, zeros=0.05 * seed) if seed < 3 else random_network(1, 12)
    given = possible_evidence(model, seed)
    field = Field.of(condition(model, given), None, model.layout)
    proposal = propagated(field, field.order.variables, Budget.counted(1))
    budget = replace(Budget.counted(1e9), iterations=100_000)
    found = Sampler(proposal, budget, resample=bool(seed % 2), of_log_z=True).run(budget)
    close(found.log_z, Truth(model, given).log_z, 5 * found.facts.standard_error + 1e-9)
