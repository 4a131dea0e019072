"""CPDs other than tables, and bins, in model files."""

import json
from pathlib import Path

import pytest

import sepset as ss
from tests.oracle import close

HYBRID = {
    "nodes": ["a", "b", "x", "y"],
    "cpds": {
        "a": {"parents": [], "levels": ["p", "q"], "cpt": {"q": 0.25, "p": 0.75}},
        "b": {
            "parents": "a",
            "levels": ["u", "v"],
            "cpt": {"a=p": {"u": 1, "v": 0}, "a=q": {"u": 0.5, "v": 0.5}},
        },
        "x": {
            "parents": ["a", "b"],
            "dlevels": {"a": ["p", "q"], "b": ["u", "v"]},
            "coefficients": {"(Intercept)": {"0": 0, "1": 10, "2": 20, "3": 30}},
            "sd": {"0": 2, "1": 2, "2": 2, "3": 3},
        },
        "y": {"parents": ["x"], "coefficients": {"(Intercept)": [1], "x": [2]}, "variance": [5]},
    },
}


def every_kind():
    cpds = {
        "a": [0.4, 0.6],
        "b": [0.5, 0.5],
        "or": ss.NoisyOr({"a": 0.5, "b": 0.7}, 0.1),
        "and": ss.NoisyAnd({"a": 0.5, "b": 0.7}, 0.1),
        "max": ss.NoisyMax({"a": [0.5, 0.5], "b": [0.2, 0.8]}, [0.9, 0.1]),
        "xor": ss.Deterministic(lambda a, b: a ^ b),
        "count": ss.Deterministic("count"),
        "tree": ss.Tree(("a", {0: [0.2, 0.8], 1: ("b", {0: [0.5, 0.5], 1: [0.9, 0.1]})})),
        "rules": ss.Rules([({"a": 1, "b": 1}, [0.1, 0.9])], [0.6, 0.4]),
        "x": ss.Gaussian([[0, 1], [2, 3]], 1),
        "n": ss.Poisson([[1, 2], [3, 4]]),
        "mix": ss.Mixture([ss.Gaussian(0, 1), ss.Gaussian(9, 1)]),
        "pair": ss.MultivariateGaussian(2, [0, 1], [[2, 1], [1, 2]]),
        "size": [[[0.5, 0.5]] * 2] * 2,
    }
    graph = {name: ["a", "b"] for name in list(cpds)[2:]}
    graph |= {"pick": ["a", "b", "or"], "logit": ["x"], "soft": ["x", "a"]}
    cpds |= {"pick": ss.Multiplexer(), "logit": ss.Logistic({"x": 1}, l2=1)}
    cpds["soft"] = ss.Softmax({"x": [0, 1], "a": [1, 0]})
    states = dict.fromkeys(["a", "b", "or", "and", "max", "tree", "rules", "logit", "soft"], 2)
    return ss.BayesianNetwork(graph, states | {"size": ss.Bins([1.5])}, cpds)


@pytest.mark.parametrize("name", ["version_1_cpds.toml", "version_1_cpds.json"])
def test_a_fitted_model_of_every_kind_still_opens(name):
    model, truth = ss.read(Path(__file__).parent / name), every_kind()
    assert {n: type(cpd) for n, cpd in model.cpds.items()} == {
        n: type(cpd) for n, cpd in truth.cpds.items()
    }
    assert model.states("size").edges == (1.5,)
    rows = ss.sample(truth, 2000, seed=1)
    for each in (model, ss.update(model, rows[:100])):
        close(ss.log_likelihood(each, rows).mean(), ss.log_likelihood(truth, rows).mean(), 0.03)


@pytest.mark.parametrize("name", ["m.bif", "m.uai"])
def test_formats_of_tables_name_what_they_cannot_hold(name, tmp_path):
    with pytest.raises(ss.FormatError, match=r"only tables.*expanded"):
        ss.write(every_kind(), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_bnlearn_numbers_the_first_parent_fastest(tmp_path):
    (tmp_path / "m.json").write_text(json.dumps(HYBRID))
    answer = ss.query(ss.read(tmp_path / "m.json"), "y", {"a": "q", "b": "u"})
    close([answer.mean, answer.variance], [21, 21])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (', "3": 3}', "}", "'x' needs a number.*'a', 'b'"),
        ('"a=q"', '"a=r"', "no row for a=q"),
        ('"parents": ["x"]', '"parents": ["z"]', "no node 'z'"),
        ('"variance": [5]', '"variance": "5"', r"cpds\.y"),
        ('"x": [2]', '"w": [2]', "each numeric parent"),
    ],
)
def test_a_broken_bnlearn_file_is_refused(old, new, message, tmp_path):
    (tmp_path / "m.json").write_text(json.dumps(HYBRID).replace(old, new))
    with pytest.raises(ss.FormatError, match=message):
        ss.read(tmp_path / "m.json")


def test_any_wrong_value_in_a_cpd_is_refused_or_read(tmp_path):
    path = tmp_path / "m.json"
    ss.write(every_kind(), path)
    document = json.loads(path.read_text())

    def spoilt(value):
        yield from (
            None,
            "a",
            -1,
            0.5,
            [],
            {},
            [[1]],
            ["a"],
            {"a": {}},
            [{"given": 1, "value": []}],
        )
        for key in (
            value
            if isinstance(value, dict)
            else range(len(value))
            if isinstance(value, list)
            else ()
        ):
            for other in spoilt(value[key]):
                copy = value.copy()
                copy[key] = other
                yield copy

    refused = 0
    for name, cpd in document["cpds"].items():
        for other in spoilt(cpd) if "kind" in cpd else ():
            path.write_text(json.dumps(document | {"cpds": {name: other}}))
            try:
                ss.read(path)
            except ss.FormatError:
                refused += 1
    assert refused > 300
