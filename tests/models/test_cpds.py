"""Discrete CPDs beyond tables, against tables that are written out from their definitions."""

import pickle
from itertools import product

import numpy as np
import pytest

import sepset as ss
from tests import oracle
from tests.oracle import close, random_rows

B = ss.BayesianNetwork
BINARY, WIDER = (2, 2, 2, 2), (3, 2, 3, 3)


def noisy_max(a, b, c):
    effects = [
        [0.9, 0.1, 0],
        [[1, 0, 0], [0.5, 0.3, 0.2], [0.1, 0.2, 0.7]][a],
        [[1, 0, 0], [0.6, 0, 0.4]][b],
        [[1, 0, 0], [0.2, 0.8, 0], [0.3, 0.3, 0.4]][c],
    ]
    row = np.zeros(3)
    for states in product(range(3), repeat=4):
        row[max(states)] += np.prod([each[s] for each, s in zip(effects, states, strict=True)])
    return row


def binary(p):
    return [1 - p, p]


def softmax(a, b, c):
    scores = np.exp(
        np.array([0, 1, -1])
        + (a == 0) * np.array([1, 0, 2])
        + b * np.array([0, -2, 1])
        + (c == 2) * np.array([3, 0, 0])
    )
    return scores / scores.sum()


R, S, T = [0.1, 0.2, 0.7], [0.5, 0.5, 0], [0.3, 0.4, 0.3]
KINDS = {
    "or": (ss.Deterministic("or"), (3, 2, 3, 2), lambda *s: binary(any(s))),
    "and": (ss.Deterministic("and"), BINARY, lambda *s: binary(all(s))),
    "min": (ss.Deterministic("min"), WIDER, lambda *s: np.eye(3)[min(s)]),
    "max": (ss.Deterministic("max"), WIDER, lambda *s: np.eye(3)[max(s)]),
    "sum": (ss.Deterministic("sum"), (3, 2, 3, 7), lambda *s: np.eye(7)[sum(s)]),
    "count": (ss.Deterministic("count"), (3, 2, 3, 4), lambda *s: np.eye(4)[np.count_nonzero(s)]),
    "function": (
        ss.Deterministic(lambda a, b, c: (a + b * c) % 3),
        WIDER,
        lambda a, b, c: np.eye(3)[(a + b * c) % 3],
    ),
    "multiplexer": (ss.Multiplexer("b"), WIDER, lambda a, b, c: np.eye(3)[c if b else a]),
    "noisy-or": (
        ss.NoisyOr({"c": 0.2, "a": 0.9, "b": 0.5}, 0.1),
        BINARY,
        lambda a, b, c: binary(1 - 0.9 * 0.1**a * 0.5**b * 0.8**c),
    ),
    "noisy-and": (
        ss.NoisyAnd({"c": 0.2, "a": 0.9, "b": 0.5}, 0.1),
        BINARY,
        lambda a, b, c: binary(0.9 * 0.1 ** (1 - a) * 0.5 ** (1 - b) * 0.8 ** (1 - c)),
    ),
    "noisy-max": (
        ss.NoisyMax(
            {
                "a": {2: [0.1, 0.2, 0.7], 1: [0.5, 0.3, 0.2]},
                "b": [0.6, 0, 0.4],
                "c": {1: [0.2, 0.8, 0], 2: [0.3, 0.3, 0.4]},
            },
            [0.9, 0.1, 0],
        ),
        WIDER,
        noisy_max,
    ),
    "tree": (
        ss.Tree(("c", {1: R, (0, 2): ("a", {0: S, (1, 2): ("c", {0: T, 2: R})})})),
        WIDER,
        lambda a, b, c: R if c == 1 else S if a == 0 else T if c == 0 else R,
    ),
    "rules": (
        ss.Rules([({"a": {0, 1}, "b": 1}, R), ({"b": 0, "c": 2}, S)], otherwise=T),
        WIDER,
        lambda a, b, c: R if a < 2 and b else S if not b and c == 2 else T,
    ),
    "logistic": (
        ss.Logistic({"a": 1, "b": -2, "c": 0.5}, 0.3),
        BINARY,
        lambda a, b, c: binary(1 / (1 + np.exp(-0.3 - a + 2 * b - c / 2))),
    ),
    "softmax": (
        ss.Softmax({"a": {0: [1, 0, 2]}, "b": [0, -2, 1], "c": {2: [3, 0, 0]}}, [0, 1, -1]),
        WIDER,
        softmax,
    ),
}


def pair(kind, seed=0):
    """A network with this kind of CPD, and the same with its table."""
    cpd, cards, row = KINDS[kind]
    rng, states = np.random.default_rng(seed), dict(zip("abcy", cards, strict=True)) | {"z": 2}
    graph = {"z": ["y", "a"], "y": ["a", "b", "c"], "c": ["a"], "b": [], "a": []}
    cpds = {v: rng.dirichlet([3] * states[v], [states[p] for p in graph[v]]) for v in "abcz"}
    table = {key: row(*key) for key in product(*map(range, cards[:3]))}
    return B(graph, states, cpds | {"y": cpd}), B(graph, states, cpds | {"y": table})


@pytest.mark.parametrize("kind", KINDS)
def test_questions_agree_with_the_table(kind):
    model, plain = pair(kind)
    close(model.expanded().cpd("y").values, plain.cpd("y").values)
    close(model.cpd("y").row(a=1, c=0, b=1), list(plain.cpd("y").row(1, 1, 0).values()))
    for seed, row in enumerate(random_rows(plain, 0, 12, blanks=0.9)):
        given = {v: s for v, s in row.items() if s is not None and v != "aybc"[seed % 4]}
        do = {"aybc"[seed % 4]: 1} if seed % 3 == 0 else {}
        given |= {"z": ss.Likelihood([0.2, 3])} if seed % 5 == 1 else {}
        if oracle.log_evidence(plain, given, do) == -np.inf:
            assert ss.log_evidence(model, given, do=do) == -np.inf
            continue
        close(ss.log_evidence(model, given, do=do), oracle.log_evidence(plain, given, do))
        for name, answer in ss.marginals(model, given, do).items():
            close(answer, oracle.posterior(plain, [name], given, do))
        close(
            ss.query(model, ["y", "b"], given, do).probabilities,
            oracle.posterior(plain, ["y", "b"], given, do),
        )
        scores = [
            [each.log_score for each in ss.k_best(m, 3, given, do=do)] for m in (model, plain)
        ]
        close(*scores)
        close(ss.most_likely(model, given, do=do).log_score, scores[1][0])
        drawn = ss.sample(model, 4000, given, do, seed=seed)["y"].to_numpy()
        close(
            np.bincount(drawn, None, len(plain.states("y"))) / 4000,
            oracle.posterior(plain, ["y"], given, do),
            0.04,
        )
    close(ss.entropy(model), ss.entropy(plain))
    close(ss.log_partition(ss.to_markov(model), {"z": 1}), ss.log_evidence(plain, {"z": 1}))
    assert ss.plan(model).feasible


@pytest.mark.parametrize("kind", KINDS)
def test_rows_agree_with_the_table(kind, engine):
    model, plain = pair(kind)
    for blanks in (0, 0.4):
        rows = random_rows(plain, 1, 60, blanks)
        close(ss.log_likelihood(model, rows), ss.log_likelihood(plain, rows))
        for target in "yb":
            close(*(ss.predict(m, rows, target).drop(target).to_numpy() for m in (model, plain)))
        close(*(ss.decode(m, rows)["log_score"] for m in (model, plain)))
        assert np.isfinite(ss.log_likelihood(plain, ss.impute(model, rows))).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("blanks", [0, 0.2])
def test_planted_values_are_recovered_and_saved(kind, blanks, tmp_path):
    model, plain = pair(kind)
    data = ss.sample(plain, 30_000, seed=2).to_pandas()
    data = data.mask(np.random.default_rng(0).random(data.shape) < blanks)
    fitted = ss.fit(model.without_cpds(), data)
    assert fitted.report.converged
    assert ss.kl_divergence(plain, fitted) < 2e-3
    assert (np.diff(fitted.report.trace) > -1e-6).all()
    close(fitted.report.log_likelihood, ss.log_likelihood(fitted, data).sum(), 1e-6)
    if not blanks and kind[:5] not in ("noisy", "logis", "softm"):
        assert fitted.report.method == "counting"
    for each, name in product((model, model.without_cpds(), fitted), ("m.toml", "m.json")):
        ss.write(each, tmp_path / name)
        assert ss.read(tmp_path / name) == each == pickle.loads(pickle.dumps(each))
    assert ss.kl_divergence(plain, ss.update(ss.read(tmp_path / "m.json"), data[:3000])) < 2e-3
    assert ss.fit(model, data[:500], fixed="y").cpd("y") == model.cpd("y")
    assert "y" in repr(fitted.cpd("y"))


@pytest.mark.parametrize("kind", KINDS)
def test_ties_pool_and_priors_pull(kind):
    cpd, cards, _ = KINDS[kind]
    states = dict(zip("abcy", cards, strict=True))
    roots = {v: np.full(states[u], 1 / states[u]) for u, v in zip("abcabc", "abcdef", strict=True)}
    model = B("a, b, c -> y; d, e, f -> w", states, roots | {"both": cpd}, tie={"both": ["y", "w"]})
    data = ss.sample(model, 1500, seed=0)
    stacked = {u: [*data[u], *data[v]] for u, v in zip("abcy", "defw", strict=True)}
    alone = B("a, b, c -> y", states, {"y": cpd}).without_cpds()
    tied = ss.fit(model.without_cpds(), data, 0.5)
    close(
        tied.cpd("w").to_table().values,
        ss.fit(alone, stacked, 0.5).cpd("y").to_table().values,
        1e-4,
    )
    assert tied.with_cpd("y", np.full(cards, 1 / cards[-1])).cpd("w").parents == ("d", "e", "f")
    pulled = ss.fit(model.without_cpds(), data[:20], {"both": ss.Conjugate(cpd, 1e7)})
    close(pulled.cpd("y").to_table().values, model.cpd("y").to_table().values, 1e-4)


@pytest.mark.parametrize(("count", "expected"), [(50, (0.6007824878, 0.0418147645)), (1000, None)])
def test_a_noisy_or_is_never_expanded(count, expected):
    causes = [f"c{i}" for i in range(count)]
    cpds = dict.fromkeys(causes, (0.97, 0.03)) | {
        "e": ss.NoisyOr(dict.fromkeys(causes, 0.6), leak=0.01)
    }
    model = B({"e": causes}, {v: ["no", "yes"] for v in cpds}, cpds)
    present = 1 - 0.99 * 0.982**count
    expected = expected or (present, 0.03 * (1 - 0.99 * 0.4 * 0.982 ** (count - 1)) / present)
    close([ss.query(model, "e")["yes"], ss.marginals(model, {"e": "yes"})["c0"]["yes"]], expected)


def test_a_diagnostic_network_agrees_with_inclusion_and_exclusion():
    rng, diseases, findings = np.random.default_rng(0), 100, 400
    strengths = rng.uniform(0.1, 0.9, (findings, diseases)) * (
        rng.random((findings, diseases)) < 0.1
    )
    strengths[:6] = rng.uniform(0.1, 0.9, (6, diseases))
    cpds = {
        f"f{j}": ss.NoisyOr({f"d{i}": own[i] for i in np.flatnonzero(own)}, 0.05)
        for j, own in enumerate(strengths)
    }
    graph = {name: list(cpd.strengths) for name, cpd in cpds.items()}
    cpds |= {f"d{i}": [0.98, 0.02] for i in range(diseases)}
    model = B(graph, dict.fromkeys(cpds, 2), cpds)

    def mass(negative):
        """Of the evidence, with each disease absent and present."""
        total = np.zeros(diseases + 1)
        for chosen in product([0, 1], repeat=6):
            off = [*np.flatnonzero(chosen), *negative]
            spared = 0.02 * (1 - strengths[off]).prod(axis=0)
            total += (
                (-1) ** sum(chosen)
                * 0.95 ** len(off)
                * (0.98 + spared).prod()
                * np.r_[1, spared / (0.98 + spared)]
            )
        return total

    answers = ss.marginals(model, {f"f{j}": int(j < 6) for j in range(60)})
    expected = mass(range(6, 60))
    close([answers[f"d{i}"][1] for i in range(diseases)], expected[1:] / expected[0])
    close(answers["f399"][0], mass([*range(6, 60), 399])[0] / expected[0])


def test_a_tree_is_learned_with_an_exclusive_or_in_it():
    rng = np.random.default_rng(0)
    data = {f"p{i}": rng.integers(2, size=6000) for i in range(30)}
    chance = np.where(data["p7"], np.where(data["p3"] ^ data["p20"], 0.9, 0.3), 0.1)
    data["y"] = (rng.random(6000) < chance).astype(int)
    fitted = ss.fit(B({"y": list(data)[:-1]}, cpds={"y": ss.Tree()}), data)
    tree = fitted.cpd("y")
    assert tree.parents_in({}) == ("p3", "p7", "p20")
    assert tree.parents_in({"p7": 0}) == ()
    assert len(tree.independencies()) == 5
    close(ss.query(fitted, "y", {"p7": 1, "p3": 0, "p20": 1})[1], 0.9, 0.04)
    assert ss.separated(fitted, "y", "p3", {"p7": 0}, in_context=True)
    assert not ss.separated(fitted, "y", "p3", {"p7": 1}, in_context=True)
    assert not ss.separated(fitted, "y", "p3", {"p7": 0})


def test_functions_give_their_variables_states():
    dice = {"a": range(1, 7), "b": range(1, 7)}
    cpds = {v: [1 / 6] * 6 for v in dice} | {
        "sum": ss.Deterministic("sum"),
        "same": ss.Deterministic(lambda a, b: a == b),
    }
    model = B("a, b -> sum, same", dice, cpds)
    assert model.states("sum") == tuple(range(2, 13))
    close(ss.query(model, "sum", {"same": False})[7], 0.2)
    assert ss.fit(
        B("a, b -> sum", cpds={"sum": cpds["sum"]}), {"a": [1, 2], "b": [1, 3], "sum": [2, 5]}
    ).states("sum") == (2, 3, 4, 5)
    with pytest.raises(ss.ImpossibleEvidence, match=r"row 2.*deterministic"):
        ss.fit(model, {"a": [1, 2], "b": [1, 3], "sum": [2, 6], "same": [True, False]})


@pytest.mark.parametrize(
    ("cpd", "message"),
    [
        (ss.NoisyOr({"a": 0.5}), "no entry for 'b'"),
        (ss.NoisyOr({"a": 0.5, "bb": 0.5}), "no parent 'bb'"),
        (ss.NoisyOr({"a": 0.5, "b": 1.5}), "'b' has 1.5, not a probability"),
        (ss.NoisyMax({"a": [0.5, 0.4], "b": [1, 0]}), "cause=a=1.* sums to 0.9"),
        (ss.Deterministic("sum"), "no state 2"),
        (ss.Deterministic(lambda a, b: a / 2), "gives 0.0"),
        (ss.Multiplexer(), "each state of 'a'"),
        (ss.Tree(("a", {0: [1, 0]})), "name each of 0, 1 once"),
        (ss.Tree(("a", {0: [1, 0], 1: None})), "every distribution or none"),
        (ss.Rules([({"a": 0}, [1, 0])]), "no rule holds for a=1"),
        (
            ss.Rules([({"a": 0}, [1, 0]), ({"b": 1}, [1, 0])], [0, 1]),
            "a=0 and for b=1 can both hold",
        ),
        (ss.Logistic({"a": [1, 2], "b": 0}), "weight of 'a' must be a finite number"),
        (ss.Gaussian(0, 1), "has states"),
        (ss.NoisyOr, "is a class"),
    ],
)
def test_a_bad_cpd_is_named(cpd, message):
    with pytest.raises(ss.ModelError, match=message):
        B("a, b -> y", dict.fromkeys("aby", 2), {"y": cpd})


def test_a_bound_cpd_is_not_matched_by_position():
    cpd = B("a, b -> y", dict.fromkeys("aby", 2), {"y": ss.NoisyOr({"a": 0.1, "b": 0.9})}).cpd("y")
    with pytest.raises(ss.ModelError, match="does not suit"):
        B("a, b -> y", {"a": [1, 0], "b": 2, "y": 2}, {"y": cpd})


NY = ["no", "yes"]
MIXED = {
    "a": ["no"] * 100 + ["yes"] * 100,
    "y": ["no"] * 70 + ["yes"] * 30 + ["no"] * 20 + ["yes"] * 80,
}


@pytest.mark.parametrize(
    "start",
    [ss.Logistic({"a": 0}, -5), ss.Logistic({"a": 1e4}, -800), ss.Softmax({"a": [0, 90]}, [40, 0])],
)
def test_a_regression_leaves_a_saturated_start(start):
    model = B("a -> y", {"a": NY, "y": NY}, {"a": [0.5, 0.5], "y": start})
    close(ss.fit(model, MIXED, 0).cpd("y").to_table().values, [[0.7, 0.3], [0.2, 0.8]], 1e-6)
    heights = [ss.log_likelihood(step.after, MIXED).sum() for step in ss.em_steps(model, MIXED, 0)]
    assert (np.diff([ss.log_likelihood(model, MIXED).sum(), *heights]) > -1e-9).all()


@pytest.mark.parametrize("prior", ["auto", 0])
@pytest.mark.parametrize("first", [["no"] * 10, NY * 5])
def test_a_regression_recovers_from_a_lopsided_first_batch(first, prior):
    fitted = ss.fit(
        B("a -> y", {"a": NY, "y": NY}, {"y": ss.Logistic()}), {"a": NY * 5, "y": first}, prior
    )
    assert not prior or 0.01 < fitted.cpd("y").row("no")["yes"] < 0.25
    close(ss.update(fitted, MIXED).cpd("y").to_table().values, [[0.7, 0.3], [0.2, 0.8]], 0.06)


def test_an_order_of_states_is_never_guessed():
    for cpd, cells in (
        (ss.Deterministic("max"), ["low", "high"]),
        (ss.NoisyOr(), ["fail", "pass"]),
        (ss.Deterministic("or"), ["yes", "yes"]),
    ):
        with pytest.raises(ss.DataError, match="order of the states of 'a'"):
            ss.fit(B("a -> y", cpds={"y": cpd}), {"a": cells, "y": cells})
    model = B("a -> y", cpds={"y": ss.NoisyOr()})
    close(ss.fit(model, MIXED, 0).cpd("y").strengths["a"], 5 / 7, 1e-5)
    with pytest.raises(ss.ModelError, match="hard-em"):
        ss.fit(model, MIXED, method="hard-em")


def test_learned_splits_are_not_known_before_nor_kept_after():
    model = B("a -> y", {"a": NY, "y": NY}, {"y": ss.Tree()})
    assert not ss.separated(model, "a", "y", {}, in_context=True)
    stump = ss.fit(model, {"a": NY, "y": NY})
    assert stump.without_cpds() == model
    assert ss.fit(stump.without_cpds(), MIXED).cpd("y").parents_in({}) == ("a",)


def test_implied_states_cover_every_parent():
    states = {"s": 2, "a": [0, 5], "b": [1, 2, 3]}
    model = B(
        "a, b -> top; a, s, b -> copy",
        states,
        {"top": ss.Deterministic("max"), "copy": ss.Multiplexer("s")},
    )
    assert model.states("top") == model.states("copy") == (0, 1, 2, 3, 5)
    with pytest.raises(ss.ModelError, match=r"fails on the parents' states \(0, 1\)"):
        B("a, b -> y", {"a": 2, "b": [1]}, {"y": ss.Deterministic(lambda a: a)})
