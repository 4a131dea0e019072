"""Belief propagation, mean field and mini-buckets."""

import re

import numpy as np
import pytest

import sepset as ss
from sepset.inference.approximate.field import Field
from sepset.inference.approximate.shapes import PARITY, POTTS, TABLE
from sepset.inference.evidence import condition
from tests.approximate.cases import Truth, random_markov, spin_glass
from tests.oracle import close, shared


def field_of(model):
    return Field.of(condition(model, None), None, model.layout)


def flat(marginals):
    return np.concatenate([each.probabilities for each in marginals.values()])


def plain_propagation(model, iterations=300):
    """Synchronous sum-product, from the textbook."""
    factors, names = list(model.factors), model.variables
    sent = {
        (f, v): np.ones(len(model.states(v))) for f, t in enumerate(factors) for v in t.variables
    }

    def heard(name, without=None):
        others = [m for (f, v), m in sent.items() if v == name and f != without]
        return np.prod([np.ones(len(model.states(name))), *others], axis=0)

    for _ in range(iterations):
        fresh = {}
        for f, name in sent:
            product = factors[f]
            for other in set(product.variables) - {name}:
                product = (product * ss.Factor(other, heard(other, f))).marginalise(other)
            fresh[f, name] = product.normalise().values
        sent = fresh
    return np.concatenate([heard(name) / heard(name).sum() for name in names])


@pytest.mark.parametrize("schedule", ["sequential", "synchronous", "tree", "residual"])
def test_the_fixed_point_is_the_textbook_one(schedule):
    model = random_markov(4, size=9, factors=24, strength=0.4, cards=(2, 2, 2, 3))
    found = ss.marginals(model, method=ss.BeliefPropagation(schedule=schedule, tol=1e-11))
    assert found.converged and not found.exact
    close(flat(found), plain_propagation(model, 30), 1e-8)


def read_libdai(path):
    numbers, factors = iter(re.sub("#.*", "", path.read_text()).split()), []
    for _ in range(int(next(numbers))):
        names = [f"x{next(numbers)}" for _ in range(int(next(numbers)))]
        table = np.zeros([int(next(numbers)) for _ in names], order="F")
        for _ in range(int(next(numbers))):
            place = int(next(numbers))
            table.T.flat[place] = float(next(numbers))
        factors.append(ss.Factor(names, table))
    return ss.MarkovNetwork({f"x{i}": 2 for i in range(16)}, factors)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("BP_SEQFIX", ss.BeliefPropagation()),
        ("BP_SEQMAX", ss.BeliefPropagation(schedule="residual")),
        ("BP_PARALL", ss.BeliefPropagation(schedule="synchronous")),
        ("GBP_MIN", ss.BeliefPropagation(cluster_size=4, schedule="tree")),
        ("MF_NAIVE_UNI", ss.MeanField()),
        ("MP_SEQFIX", ss.BeliefPropagation()),
    ],
)
def test_libdai_recorded_the_same(name, method):
    model = read_libdai(shared("formats/fg/testfast.fg"))
    lines = shared("formats/fg/testfast.out").read_text().splitlines()
    start = next(i for i, line in enumerate(lines) if line.split()[0] == name)
    recorded = [re.findall(r"\d\.\d+e[-+]\d+", line) for line in lines[start + 1 : start + 17]]
    if name.startswith("MP"):
        messages = method.started(field := field_of(model), maximise=True)
        assert method.settle(messages, method.budget()).converged
        found = field.normalised(messages.beliefs)
    else:
        found = flat(ss.marginals(model, method=method))
        error = ss.log_partition(model, method=method) - ss.log_partition(model)
        assert error == pytest.approx(float(lines[start].split()[5]), rel=1e-3)
    close(found, np.array(recorded, float).ravel(), 6e-5)


def disguised(model):
    """The same distribution, in tables whose pattern cannot be seen."""
    factors = []
    for factor in model.factors:
        shift = np.arange(factor.log_values.shape[-1]) * 0.37
        factors.append(ss.Factor.from_logs(factor.variables, factor.log_values + shift))
        factors.append(ss.Factor.from_logs(factor.variables[-1], -shift))
    return ss.MarkovNetwork({name: model.states(name) for name in model.variables}, factors)


@pytest.mark.parametrize("shape", [(1, 3), (3, 4)])
@pytest.mark.parametrize(
    ("strength", "truncate"), [(0.4, 1), (-0.3, 1), (0.2, 2), (0.1, 3.5), (0.1, 6), (0.05, None)]
)
def test_distance_messages_equal_those_of_whole_tables(shape, strength, truncate):
    unary = np.random.default_rng(0).normal(size=(*shape, 14))
    unary[0, 0, :3] = -np.inf
    model = ss.metric_grid(shape, 14, strength, unary, truncate=truncate)
    assert (field_of(model).shapes >= POTTS).all()
    assert (field_of(disguised(model)).shapes == TABLE).all()
    method = ss.BeliefPropagation(tol=1e-11)
    for ask in (
        lambda each: flat(ss.marginals(each, method=method)),
        lambda each: ss.log_partition(each, method=method),
        lambda each: ss.most_likely(each, method=ss.BranchAndBound()).log_score,
    ):
        close(ask(model), ask(disguised(model)), 1e-8)
    if shape[0] == 1:
        close(ss.most_likely(model, method=method).log_score, Truth(model).best)
        huge = ss.metric_grid(shape, 14, 2000 * strength, 300 * unary, truncate=truncate)
        assert Truth(huge).error(ss.marginals(huge, method=method)) < 1e-8


@pytest.mark.parametrize(("checks", "odd"), [(1, -np.inf), (8, -np.inf), (8, -1.0)])
def test_parity_messages_equal_those_of_whole_tables(checks, odd):
    rng = np.random.default_rng(1)
    table = np.where(np.indices([2] * 5).sum(axis=0) % 2, odd, 0)
    factors = [
        ss.Factor.from_logs([f"b{i}" for i in rng.permutation(20)[:5]], table)
        for _ in range(checks)
    ]
    factors += [ss.Factor.from_logs(f"b{i}", [0, rng.normal(0, 0.7)]) for i in range(20)]
    model = ss.MarkovNetwork(factors=factors)
    assert (field_of(model).shapes == PARITY).all()
    method = ss.BeliefPropagation(tol=1e-11)
    both = [flat(ss.marginals(each, method=method)) for each in (model, disguised(model))]
    close(*both, 1e-8)


def test_a_parity_of_many_parents_needs_no_table():
    bits = [f"b{i}" for i in range(200)]
    cpds = dict.fromkeys(bits, (0.999, 0.001)) | {"odd": ss.Deterministic("xor")}
    model = ss.BayesianNetwork(f"{', '.join(bits)} -> odd", dict.fromkeys(bits, 2), cpds)
    for method in ("exact", ss.BeliefPropagation(schedule="tree")):
        close(ss.query(model, "odd", method=method)[1], (1 - 0.998**200) / 2)


def test_a_tree_needs_one_pass_in_and_one_out():
    model = ss.ising_grid((1, 400), 3.0, np.eye(1, 400) * 2)
    found = ss.marginals(model, method=ss.BeliefPropagation(schedule="tree", max_iter=2))
    close(flat(found), flat(ss.marginals(model)))


def test_oscillation_is_reported_and_damping_cures_it():
    model = ss.ising_grid((6, 6), -1.0, 0.1)
    rough = ss.BeliefPropagation(schedule="synchronous", damping=0, max_iter=200)
    found = ss.marginals(model, method=rough)
    assert not found.converged and "NOT converged" in repr(found["r0c0"])
    assert ss.marginals(model, method=ss.BeliefPropagation(schedule="synchronous")).converged


def test_larger_clusters_come_closer_and_end_exact():
    model = spin_glass(0, 4, 0.7)
    methods = (ss.BeliefPropagation(cluster_size=size) for size in (4, 16, 64))
    errors = [Truth(model).error(ss.marginals(model, method=method)) for method in methods]
    assert errors[0] > errors[1] > 1e-7 > errors[2]


LOOP = ss.pairwise_network(
    [tuple(pair) for pair in ("ab", "bc", "cd", "da")],
    [[1, 0], [0.3, 1]],
    [0.2, 0],
    variables=list("abcd"),
)


@pytest.mark.parametrize("links", [None, [(0, 1)], [(1, 0, ["a", "c"])]])
@pytest.mark.parametrize("given", [{}, {"c": 1}])
def test_given_clusters_that_form_a_junction_tree_are_exact(links, given):
    method = ss.BeliefPropagation(clusters=[list("abc"), list("acd")], links=links)
    assert Truth(LOOP, given).error(ss.marginals(LOOP, given, method=method)) < 1e-9
    close(ss.log_partition(LOOP, given, method=method), Truth(LOOP, given).log_z)


@pytest.mark.parametrize(
    ("clusters", "links", "message"),
    [
        (["abc", "acd"], [(0, 1, ["a"])], "running intersection: 'c' is in the clusters 0, 1"),
        (["abc", "acd", "ab"], [(0, 1), (1, 2), (0, 2)], "carry 'a' form a loop"),
        (["abc", "acd"], [(0, 1, ["b"])], "'b', which is not in both"),
        (["abc", "cd"], [(0, 1)], "No cluster holds 'd', 'a'"),
        (["abc", "acd"], [(0, 2)], "positions from 0 to 1"),
        (["abx"], None, "no variable 'x'"),
    ],
)
def test_a_faulty_cluster_graph_is_named(clusters, links, message):
    method = ss.BeliefPropagation(clusters=list(map(list, clusters)), links=links)
    with pytest.raises(ss.ModelError, match=message):
        ss.marginals(LOOP, method=method)


@pytest.mark.parametrize("seed", range(12))
def test_mini_bucket_bounds_hold(seed):
    model = random_markov(seed, 10, 30, [0.3, 2, 200][seed % 3], zeros=0.08 * (seed % 2))
    truth, kept = Truth(model), ["v1", "v4", "v5", "v8"]
    for size in (2, 8, 40, 10_000):
        found = ss.log_partition(model, method=ss.MiniBuckets(cluster_size=size))
        assert found.bounds[0] - 1e-8 <= truth.log_z <= found.bounds[1] + 1e-8
        assert found.bounds[0] >= truth.best - 1e-8
        best = ss.most_likely(
            model, over=kept, method=ss.MiniBuckets(cluster_size=size, max_iter=9)
        )
        close([best.log_score, truth.score(best)], truth.summed(kept).max(), 1e-8)
    assert found.exact


def test_passes_tighten_the_upper_bound():
    model = spin_glass(1, 8)
    first, later = (
        ss.log_partition(model, method=ss.MiniBuckets(cluster_size=16, max_iter=n)) for n in (1, 20)
    )
    assert ss.log_partition(model) < later < first - 0.1
