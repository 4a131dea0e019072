import numpy as np
import polars as pl
import pytest

import sepset as ss


def table(size=150):
    random = np.random.default_rng(0)
    a = random.integers(2, size=size)
    return pl.DataFrame(
        {
            "name": [f"case {row}" for row in range(size)],
            "a": a,
            "b": a ^ (random.random(size) < 0.2),
            "c": ["rare", *random.choice(["u", "v"], size - 1)],
            "x": np.where(random.random(size) < 0.4, 0, random.normal(a + 5, 1)),
        }
    )


def test_each_fold_learns_its_own_arcs_and_bins():
    data, options = table(), {"method": "tree", "prior": 1}
    found = ss.validate("learn", data, "b", folds=3, **options)
    options |= {"states": {"c": ["rare", "u", "v"]}, "ignore": "name"}
    logs = []
    for model, (train, test) in zip(
        found.models, ss.split(data, folds=3, stratify="b"), strict=True
    ):
        assert model == ss.learn(train, **options)
        logs.append(ss.log_likelihood(model, test).mean())
    assert found["log_likelihood"].held_out == pytest.approx(np.mean(logs))
    assert len({model.states("x") for model in found.models}) > 1
    assert any("'name' was left out" in note for note in found.notes)


def test_a_learned_model_is_learned_again(tmp_path):
    data, options = table(), {"method": "hill-climb", "score": "aic", "prior": 2}
    ss.write(ss.learn(data, ignore="c", **options), tmp_path / "m.toml")
    found = ss.validate(ss.read(tmp_path / "m.toml"), data, folds=2)
    assert found.models == ss.validate("learn", data, folds=2, ignore="c", **options).models
    assert "each fold learned its own" in found.notes[0]


@pytest.mark.parametrize(
    "options",
    [
        {"method": ss.TAN("b")},
        {"method": ss.TAN("c", forest=True)},
        {"method": ss.PC(alpha=0.6)},
        {"method": ss.PC(alpha=1e-5)},
        {"method": "hill-climb", "score": ss.BDe(300)},
    ],
)
def test_searches_with_options_are_repeated_too(options, tmp_path):
    data = table().drop("name", "x")
    ss.write(ss.learn(data, **options), tmp_path / "m.toml")
    found = ss.validate(ss.read(tmp_path / "m.toml"), data, folds=2)
    assert found.models == ss.validate("learn", data, folds=2, **options).models
    assert (
        found.models[0].report.structure.method == ss.learn(data, **options).report.structure.method
    )


def test_arcs_that_cannot_be_learned_again_are_refused():
    data = table().select("a", "b")
    score = ss.BDe(3, ss.fit(ss.BayesianNetwork("a -> b"), data[:20]))
    model = ss.learn(data, score=score)
    with pytest.raises(ss.ModelError, match=r"its score, BDe\(3\). Give score="):
        ss.validate(model, data)
    found = ss.validate(model, data, folds=2, score=score)
    assert found.models == ss.validate("learn", data, folds=2, score=score).models


def test_groups_are_not_variables_and_a_test_table_may_add_states():
    data = table().with_columns(ward=np.arange(150) % 6)
    assert "ward" not in ss.validate("learn", data, groups="ward", folds=2).models[0].variables
    found = ss.validate("learn", data[1:], test=data[:20])
    assert found.models[0].states("c") == ("rare", "u", "v")


def test_the_arcs_of_sequences():
    chain = ss.DynamicNetwork(
        "x[t-1] -> x", {"x": 2}, {"x": [[0.9, 0.1], [0.1, 0.9]]}, initial={"x": [0.5, 0.5]}
    )
    data = ss.sample(chain, 20, sequences=6, seed=0)
    found = ss.validate("learn", data, folds=2, sequence="sequence", time="time")
    assert [model.arcs for model in found.models] == [chain.arcs] * 2
    again = ss.validate(ss.learn(data, sequence="sequence", time="time"), data, folds=2)
    assert again.figures == found.figures


def test_tuning_a_search():
    found = ss.tune("learn", table(), {"max_parents": [0, 1]}, "b", folds=2, method="hill-climb")
    assert found.best == {"max_parents": 1}
    assert found.model == ss.learn(table(), "hill-climb", max_parents=1)


def test_another_method_brings_its_own_usual_score():
    data = table().drop("name", "x")
    found = ss.validate(ss.learn(data, "tree"), data, folds=2, method="hill-climb")
    assert found.models == ss.validate("learn", data, folds=2, method="hill-climb").models
