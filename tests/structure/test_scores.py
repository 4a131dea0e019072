from itertools import product
from math import lgamma, log, prod

import numpy as np
import pytest
from scipy.special import gammaln

import sepset as ss
from sepset.core.logarithms import ln, ln_gamma
from sepset.learning.structure.learn import Job
from sepset.learning.structure.material import cases_of
from tests.oracle import posterior, random_network, shared
from tests.structure.slow import Slow, table, types_of

SCORES = ["auto", "bic", "aic", "likelihood", "bdeu", "k2"]


def test_the_logarithms_are_accurate():
    for x in [*10.0 ** np.arange(-12, 22, 0.37), 1.0, 2.0]:
        assert ln(x) == pytest.approx(log(x), rel=1e-14, abs=1e-15)
        assert ln_gamma(x) == pytest.approx(lgamma(x), rel=1e-13, abs=1e-12)
    assert 0.0 * ln(0.0) == 0


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("kind", ["plain", "weights", "interventions", "numbers", "all", "wide"])
def test_every_neighbour_of_a_family_scores_as_the_definition_says(score, kind):
    seed = SCORES.index(score)
    rng, rows = np.random.default_rng(seed), 700 if kind in ("plain", "wide") else 120
    columns = table(seed, 5, rows, 3 * (kind in ("numbers", "all")), 300 * (kind == "wide"))
    weights = (rng.random(rows) * 3 * (rng.random(rows) < 0.9)).tolist()
    weights = weights if kind in ("weights", "all") else None
    set_ones = ["v2", max(columns)] * (kind in ("interventions", "all"))
    imposed = {name: (rng.random(rows) < 0.3).tolist() for name in set_ones}
    data = columns | {f"set {v}": flags for v, flags in imposed.items()}
    job = Job.of(
        data | ({"w": weights} if weights else {}),
        score=score,
        types=types_of(columns),
        weights=weights and "w",
        interventions={v: f"set {v}" for v in imposed},
    )
    material, slow = job.material, Slow(columns, score, weights, imposed)
    cases, names = cases_of(material.observations, 0), material.names
    scorer = job.score.scorer(cases, material.limits, material.observations.model)
    children = np.tile(np.arange(len(names)), 2)
    members = material.limits.allowed[children] & (rng.random((len(children), len(names))) < 0.3)
    found = scorer.neighbourhoods(children, members)
    for child, own, scores in zip(children, members, found, strict=True):
        parents = set(np.compress(own, names).tolist())
        base = slow.family(names[child], tuple(sorted(parents)))
        for other, value in zip(names, scores, strict=True):
            changed = parents ^ {other} - {names[child]}
            expected = slow.family(names[child], tuple(sorted(changed)))
            cells = prod(len(set(columns[v])) for v in {*changed, names[child]} if v[0] != "x")
            skipped = (
                value == -np.inf
                and changed > parents
                and (expected < base or (cells > 2**14 and len(changed) > 2))
            )
            assert skipped or value == pytest.approx(expected, rel=1e-9, abs=1e-7)


@pytest.mark.parametrize("score", SCORES)
def test_score_takes_a_network_or_arrows(score):
    columns, arrows = table(3, 4, 400, 2), "v0, v1 -> v2 -> x0 -> x1; v3"
    expected = Slow(columns, score).of(ss.BayesianNetwork(arrows))
    for model in (arrows, ss.fit(ss.BayesianNetwork(arrows), columns)):
        assert ss.score(model, columns, score) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("score", ["auto", "bic", "bdeu", "bge"])
def test_equivalent_networks_score_alike(score):
    columns = table(1, 3, 200, 3)
    one = ss.score("v0 -> v1 -> v2; x0 -> x1 -> x2", columns, score)
    assert ss.score("v2 -> v1 -> v0; x1 -> x0, x2", columns, score) == pytest.approx(one, rel=1e-11)


def test_bde_takes_its_imaginary_rows_from_the_prior_network():
    prior = random_network(5, 4)
    rows = ss.sample(prior, 200, seed=1)
    model = ss.BayesianNetwork("v0, v1 -> v2 -> v3", prior.declared_states)
    expected = 0
    for name in model.variables:
        family = [*model.parents(name), name]
        alpha = 7 * posterior(prior, family)
        cells = product(*map(prior.states, family))
        counts = np.reshape([rows.select(family).rows().count(cell) for cell in cells], alpha.shape)
        expected += (gammaln(alpha + counts) - gammaln(alpha)).sum()
        expected -= (gammaln((alpha + counts).sum(-1)) - gammaln(alpha.sum(-1))).sum()
    assert ss.score(model, rows, ss.BDe(7, prior)) == pytest.approx(expected)
    strong = ss.BDe(1e5, prior)
    for method in ("orders", "exact"):
        found = ss.learn(rows, method, strong)
        assert found.report.structure.value == pytest.approx(ss.score(found, rows, strong))
        assert found.report.structure.value >= ss.score(prior, rows, strong) - 1e-6


def test_a_prior_over_structures_adds_each_arc_s_log_odds():
    columns, arrows = table(0, 3), "v0 -> v1 -> v2"
    for score in ("bic", "bdeu"):
        plain = ss.score(arrows, columns, score)
        assert ss.score(arrows, columns, score, arc_prior=0.2) == pytest.approx(plain - log(16))
        chances = {("v0", "v1"): 0.9, "v2 -> v0": 0.1}
        assert ss.score(arrows, columns, score, arc_prior=chances) == pytest.approx(plain + log(9))
    apart = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}
    assert ss.learn(apart, score="bic", arc_prior={"b -> a": 0.9999}).arcs == (("b", "a"),)


def test_bic_takes_blanks_and_ties_and_a_marginal_likelihood_refuses_them(movies):
    rows = [{"r1": 1, "r2": 1}, {"r1": 2, "r2": 2}, {"r1": 1, "r2": None}]
    assert ss.score(movies, rows) == pytest.approx(ss.fit(movies, rows, 0).report.bic)
    with pytest.raises(ss.ModelError, match="rating"):
        ss.score(movies, rows, "bdeu")
    with pytest.raises(ss.DataError, match="blanks"):
        ss.score("r1 -> r2", rows, "k2")
    with pytest.raises(ss.ModelError, match="Did you mean 'bdeu'"):
        ss.score("r1 -> r2", rows, "bdue")


def test_published_scores():
    rows, arrows = shared("tables/bnlearn/learning.test.csv"), "A -> B; A, C -> D; B, F -> E"
    for score, value in (("bic", -24006.7342), ("bdeu", -24028.0948), (ss.BDe(1), -24028.0948)):
        assert ss.score(arrows, rows, score) == pytest.approx(value, abs=1e-4)
        assert ss.learn(rows, score=score).report.structure.value == pytest.approx(value, abs=1e-4)
    rows = shared("tables/bnlearn/gaussian.test.csv.gz")
    best = ss.learn(rows, "exact", "bic")
    assert ss.i_equivalent(best, ss.BayesianNetwork("A, B -> C; B -> D; A, D, E, G -> F"))
    for value in (best.report.structure.value, ss.score(best, rows)):
        assert value == pytest.approx(-53221.345687, abs=1e-5)
