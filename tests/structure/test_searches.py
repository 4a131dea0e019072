from itertools import combinations, permutations, product

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import sepset as ss
from sepset.learning.structure import independence, pc
from sepset.learning.structure.effort import Deadline
from sepset.learning.structure.learn import Job
from sepset.learning.structure.limits import Knowledge
from sepset.learning.structure.material import cases_of
from tests.oracle import random_network, shared
from tests.structure.slow import Slow, table, types_of

B = ss.BayesianNetwork
ORDERS = ss.OrderSearch(restarts=16)


def value(model):
    return model.report.structure.value


@pytest.mark.parametrize("score", ["auto", "bic", "aic", "bdeu", "k2"])
@pytest.mark.parametrize("seed", range(4))
def test_exact_search_equals_enumeration(score, seed):
    rng = np.random.default_rng(seed)
    columns = table(seed + 10, 3 if seed == 1 else 5, 80, 2 * (seed == 1))
    weights = (rng.random(80) * 2).round(seed % 3).tolist() if seed > 1 else None
    imposed = {"v1": (rng.random(80) < 0.4).tolist()} if seed == 3 else {}
    more = {"w": weights} if weights else {}
    options = {"types": types_of(columns), "weights": weights and "w"}
    if imposed:
        more["set"], options["interventions"] = imposed["v1"], {"v1": "set"}
    slow = Slow(columns, score, weights, imposed)
    found = ss.learn(columns | more, "exact", score, **options)
    assert value(found) == pytest.approx(slow.of(found)) == slow.best()
    assert value(ss.learn(columns | more, ORDERS, score, **options)) == pytest.approx(
        value(found), abs=1
    )


@pytest.mark.parametrize("seed", range(4))
def test_every_search_keeps_to_the_limits(seed):
    columns = table(seed, 6)
    limits = {"require": "v3 -> v1", "forbid": [("v0", "v2"), ("v1", "v2")]}
    limits["tiers"] = [["v5"], "*", ["v0", "v4"]]
    tier = dict.fromkeys(columns, 1) | {"v5": 0, "v0": 2, "v4": 2}

    def fits(child, parents, most=1):
        return (
            (child != "v1" or "v3" in parents)
            and not any((p, child) in limits["forbid"] or tier[p] > tier[child] for p in parents)
            and len(parents) <= most
        )

    best = Slow(columns, "aic").best(fits)
    climbs = ss.HillClimb(tabu=3, restarts=3), ss.HillClimb(candidates=2)
    for method in (ORDERS, "hill-climb", "tree", "forest", "exact", *climbs):
        found = ss.learn(columns, method, "aic", max_parents=1, **limits)
        assert all(fits(name, found.parents(name)) for name in columns)
        assert value(found) == pytest.approx(best) or (
            method not in ("exact", "forest") and value(found) < best
        )
    found = ss.learn(columns, ss.PC(alpha=0.3), **limits)
    assert all(fits(name, found.parents(name), 9) for name in columns)


def neighbours(model):
    for parent, child in permutations(model.variables, 2):
        arcs = set(model.arcs) - {(child, parent)} ^ {(parent, child)}
        if nx.is_directed_acyclic_graph(nx.DiGraph(arcs)):
            yield B({v: [p for p, c in sorted(arcs) if c == v] for v in model.variables})


@pytest.mark.parametrize("seed", range(5))
def test_hill_climbing_ends_where_no_move_pays_and_its_extras_do_no_harm(seed):
    columns = table(seed, 7, 300, seed % 2)
    slow, found = Slow(columns, "bic"), ss.learn(columns, "hill-climb", "bic")
    assert value(found) == pytest.approx(slow.of(found))
    assert max(map(slow.of, neighbours(found))) <= value(found) + 1e-6
    for method in ("tabu", ss.HillClimb(restarts=5), ORDERS):
        better = ss.learn(columns, method, "bic")
        assert value(better) == pytest.approx(slow.of(better))
        assert value(better) >= value(found) - 1e-6


def test_tabu_restarts_and_orders_escape_a_local_optimum():
    noisy = [[[0.95, 0.05], [0.3, 0.7]], [[0.3, 0.7], [0.05, 0.95]]]
    truth = B(
        "b, c -> a -> d",
        dict.fromkeys("abcd", 2),
        {"b": [0.5] * 2, "c": [0.5] * 2, "a": noisy, "d": noisy[0]},
    )
    rows, start = ss.sample(truth, 5000, seed=0), "d -> a -> b, c; b -> c"
    assert ss.compare(ss.learn(rows, "hill-climb", start=start), truth).shd
    for method in ("tabu", ss.HillClimb(restarts=20), ORDERS):
        assert ss.compare(ss.learn(rows, method, start=start), truth).shd == 0


def test_candidates_are_the_only_parents_that_a_variable_gains():
    columns = {"a": [0, 1] * 30, "b": [0, 1] * 30, "c": [0, 1] * 30}
    found = ss.learn(columns, ss.HillClimb(candidates={"a": [], "b": ["c"], "c": ["a"]}))
    assert set(found.arcs) == {("a", "c"), ("c", "b")}


@pytest.mark.parametrize("seed", range(4))
def test_trees_are_maximum_spanning_trees(seed):
    columns = table(seed, 9, 200)
    slow = Slow(columns, "likelihood")
    for method, hub in (("tree", ()), (ss.TAN("v0"), ("v0",))):
        graph = nx.Graph()
        for a, b in combinations(sorted(columns.keys() - set(hub)), 2):
            graph.add_edge(a, b, weight=slow.family(a, (*hub, b)) - slow.family(a, hub))
        alone = sum(slow.family(v, () if v in hub else hub) for v in columns)
        found = ss.learn(columns, method)
        assert slow.of(found) == pytest.approx(
            alone + nx.maximum_spanning_tree(graph).size("weight")
        )
        assert nx.is_arborescence(nx.DiGraph(arc for arc in found.arcs if arc[0] not in hub))
        assert not hub or len(found.children("v0")) == 8


@pytest.mark.parametrize("seed", range(4))
def test_a_forest_is_the_best_also_where_the_score_has_directions(seed):
    columns = table(seed, 4, 100, 2)
    best = Slow(columns, "k2").best(lambda _, parents: len(parents) <= 1)
    assert value(ss.learn(columns, "forest", "k2")) == pytest.approx(best)


@pytest.mark.parametrize(("test", "blanks"), product(["chi-square", "g", "fisher-z"], [0, 0.1]))
def test_the_tests_agree_with_scipy(test, blanks):
    rng, numeric = np.random.default_rng(0), test == "fisher-z"
    cells = rng.normal(size=(4, 300)) + 0.3 * rng.normal(size=300)
    cells = cells if numeric else cells.round().clip(-1, 1)
    cells[rng.random(cells.shape) < blanks] = np.nan
    job = Job.of(dict(zip("abcd", cells.tolist(), strict=True)))
    tester = independence.tester(cases_of(job.material.observations, 0), test)
    found = tester(np.array([0]), np.array([[0, 1, 0, 0]], bool), np.array([[0, 0, 1, 1]], bool))
    for other, chance in zip((2, 3), found, strict=True):
        x, z, y = cells[:, ~np.isnan(cells[[0, 1, other]]).any(axis=0)][[0, 1, other]]
        if numeric:
            r = stats.pearsonr(*(v - np.polyval(np.polyfit(z, v, 1), z) for v in (x, y)))[0]
            assert chance == pytest.approx(
                2 * stats.norm.sf(abs(np.arctanh(r)) * (len(x) - 4) ** 0.5)
            )
            continue
        tables = (stats.contingency.crosstab(x[z == s], y[z == s]).count for s in (-1, 0, 1))
        parts = [stats.chi2_contingency(each, False, int(test != "g")) for each in tables]
        assert chance == pytest.approx(
            stats.chi2.sf(sum(p[0] for p in parts), sum(p[2] for p in parts))
        )


@pytest.mark.parametrize("seed", range(12))
def test_pc_with_perfect_tests_finds_the_equivalence_class(seed):
    truth = random_network(seed, 8)
    names, graph = sorted(truth.variables), nx.DiGraph(truth.arcs)
    graph.add_nodes_from(names)

    def oracle(variables, given, others):
        return np.array(
            [
                nx.is_d_separator(
                    graph, names[variables[i]], names[b], set(np.compress(given[i], names))
                )
                for i, b in np.argwhere(others)
            ],
            float,
        )

    limits = Knowledge().limits(names, 8, 1.0, None)
    parents = pc.pc_network(oracle, limits, 0.5, None, Deadline(None))
    found = B({v: np.compress(own, names).tolist() for v, own in zip(names, parents, strict=True)})
    assert ss.i_equivalent(found, truth)


def test_pc_learns_from_states_and_from_numbers():
    rng = np.random.default_rng(0)
    a, b, c, d = rng.normal(size=(4, 3000))
    c += a + b
    truth = "a, b -> c -> d"
    assert not ss.compare(ss.learn({"a": a, "b": b, "c": c, "d": d + c}, "pc"), truth).shd
    states = {"a": a > 0, "b": b > 0, "c": c > 0, "d": d + (c > 0) > 0}
    assert not ss.compare(ss.learn(states, ss.PC("g")), truth).shd
    with pytest.raises(ss.ModelError, match="these are numbers: 'd'"):
        ss.learn(states | {"d": d}, "pc")


def test_a_long_chain_of_many_variables_is_recovered():
    rng = np.random.default_rng(0)
    cells = (rng.random((150, 1500)) < 0.15).cumsum(axis=0) % 2
    names = [f"v{i}" for i in rng.permutation(150)]
    found = ss.learn(dict(zip(names, cells.tolist(), strict=True)), ss.OrderSearch(restarts=3))
    comparison = ss.compare(found, " -> ".join(names))
    assert comparison.recall == 1
    assert comparison.precision > 0.97


def test_exact_search_refuses_too_many_variables():
    with pytest.raises(ss.TooLarge, match="24 variables"):
        ss.learn({f"v{i}": [0, 1] for i in range(25)}, "exact")


def test_the_default_search_recovers_alarm():
    truth = ss.read(shared("networks/alarm.bif.gz"))
    rows = ss.sample(truth, 20_000, seed=0)
    assert ss.compare(ss.learn(rows), truth).shd <= 8
    assert value(ss.learn(rows, score="bic")) >= ss.score(truth, rows)


def test_the_default_search_finds_parents_that_pay_only_together():
    rng = np.random.default_rng(0)
    columns = {f"v{i}": rng.random(2000) < 0.46 for i in range(16)}
    columns["xor"] = columns["v3"] ^ columns["v11"] ^ (rng.random(2000) < 0.1)
    assert {name for arc in ss.learn(columns).arcs for name in arc} == {"v3", "v11", "xor"}
