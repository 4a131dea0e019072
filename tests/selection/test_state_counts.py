import json
from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.special import betaln, logsumexp

import sepset as ss
from sepset.cli.main import run
from sepset.learning.selection.ladder import Problem
from sepset.learning.selection.resizing import Resizer
from sepset.learning.selection.state_scores import Folds
from tests.oracle import shared

QUICK = {"restarts": 2, "tol": 1e-4}


def classes(table, **more):
    return ss.BayesianNetwork({"h": [], **{name: ["h"] for name in table.columns}}, **more)


def answers(count, rows=300, blanks=0.0):
    rng = np.random.default_rng(0)
    kind = np.arange(rows)[:, None] % count
    cells = (rng.random((rows, 9)) < np.where(kind == np.arange(9) % 3, 0.9, 0.1)).astype(float)
    cells[rng.random(cells.shape) < blanks] = np.nan
    return pl.DataFrame(cells, schema=list("abcdefgij"), nan_to_null=True)


@pytest.mark.parametrize(
    ("name", "best", "published"),
    [
        ("carcinoma", 3, {2: -317.2568, 3: -293.705, 4: -289.2858}),
        ("gss82", 3, {2: -2783.268, 3: -2754.545, 4: -2746.621}),
        ("values", 2, {1: -543.6498, 2: -504.4677, 3: -503.3011}),
    ],
)
def test_published_latent_classes(name, best, published):
    table = ss.read_table(shared(f"tables/polca/{name}.csv"))
    choice = ss.choose_states(classes(table), table, "h", published, prior=0, restarts=16)
    assert choice.count == best
    found = {each.states: each.log_likelihood for each in choice.table}
    assert found == pytest.approx(published, abs=1e-3)


@pytest.mark.parametrize(
    ("criterion", "count"), [("bic", 1), ("bic", 3), ("cheeseman-stutz", 3), ("held-out", 2)]
)
def test_every_criterion_finds_the_classes_and_stops(criterion, count):
    table = answers(count, blanks=0.1)
    choice = ss.choose_states(classes(table), table, "h", criterion=criterion, folds=3, **QUICK)
    assert choice.count == len(choice.model.states("h")) == count
    assert [each.states for each in choice.table] == list(range(1, count + 3))
    assert "<- chosen" in repr(choice)


def test_the_table_describes_ordinary_fits(tmp_path):
    table = answers(3, blanks=0.1)
    choice, again = (ss.choose_states(classes(table), table, "h", [2, 3], **QUICK) for _ in "12")
    assert (choice.table, choice.model) == (again.table, again.model)
    assert "most states that were tried" in choice.notes[0]
    for count, log_likelihood, size, score, _ in choice.table:
        assert ss.log_likelihood(choice.models[count], table).sum() == pytest.approx(log_likelihood)
        assert (size, score) == pytest.approx(
            (10 * count - 1, log_likelihood - size / 2 * np.log(300))
        )
    ss.write(choice.model, tmp_path / "m.toml")
    grown = ss.update(ss.read(tmp_path / "m.toml"), table.with_columns(a=2))
    assert grown.states("a") == (0, 1, 2)


def test_cheeseman_stutz_against_enumeration():
    cells = np.array([[1] * 12] * 4 + [[0] * 12] * 4)
    cells[0, 0], cells[5, 3] = 0, 1
    table = pl.DataFrame(cells)

    def marginal(kinds):
        parts = [cells[kinds == kind] for kind in (0, 1)]
        return sum(betaln(1 + p.sum(axis=0), 1 + (1 - p).sum(axis=0)).sum() for p in parts)

    completions = map(np.array, product((0, 1), repeat=8))
    exact = logsumexp([marginal(z) + betaln(1 + z.sum(), 9 - z.sum()) for z in completions])
    choice = ss.choose_states(
        classes(table), table, "h", [1, 2], criterion="cheeseman-stutz", prior=1
    )
    one, two = (each.score for each in choice.table)
    assert one == pytest.approx(marginal(np.zeros(8)))
    # It sees one of the two ways to number the classes.
    assert two + np.log(2) == pytest.approx(exact, abs=0.02)


def test_held_out_is_the_likelihood_of_each_row_given_the_others():
    table = pl.DataFrame({"a": [0, 0, 0, 1, 1]})
    choice = ss.choose_states(classes(table), table, "h", [1], criterion="held-out", prior=1)
    assert choice.table[0].score == pytest.approx(3 * np.log(3 / 6) + 2 * np.log(2 / 6))


def test_weights_count_as_rows_in_scores_and_in_folds():
    table = answers(2).select("a", "b", "d", "e")
    merged, model = table.group_by(table.columns, maintain_order=True).len(), classes(table)
    plain = ss.choose_states(model, table, "h", [1, 2], prior=0)
    weighted = ss.choose_states(model, merged, "h", [1, 2], prior=0, weights="len")
    assert [t.score for t in weighted.table] == pytest.approx([t.score for t in plain.table])
    rows = Problem(model, merged, "h", {"weights": "len"}).observations(2)
    folds = Folds(rows, 3, np.random.default_rng(0))
    kept = np.array([folds.rows(fold, rows)[0].rows.weights for fold in range(3)])
    assert kept.sum(axis=0) == pytest.approx(2 * merged["len"].to_numpy())
    assert kept[:, merged["len"].arg_max()].all()


def test_splits_find_what_one_fresh_start_misses():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(120, 2)) + 12 * np.array(list(product(range(3), range(2))) * 20)
    table = pl.DataFrame(points, schema=["x", "y"])
    choice = ss.choose_states(classes(table), table, "h", restarts=1, tol=1e-3)
    assert choice.count == 6
    assert {each.found_by for each in choice.table} > {"fresh"}


def test_a_merge_undoes_a_split():
    table = answers(2).with_columns(x=np.random.default_rng(0).normal(size=300))
    two = ss.fit(classes(table, states={"h": 2}), table, **QUICK)
    wider = two.with_states({"h": 3})
    resizer = Resizer(two, "h", wider.layout)
    start = next(resizer.splits(np.zeros(wider.layout.value_count), np.random.default_rng(0)))
    start[: wider.layout.size] /= wider.layout.spread(wider.layout.row_sums(start))
    three = ss.fit(wider.with_values(start), table, max_iter=0)
    merges = Resizer(three, "h", two.layout).merges(np.zeros(two.layout.value_count))
    assert min(np.abs(each - two.known_values()).max() for each in merges) < 0.1


def test_a_hidden_markov_model_on_held_out_sequences():
    truth = ss.hmm(
        2,
        {"y": ss.Gaussian({0: 0, 1: 6}, 1)},
        start=[0.5, 0.5],
        transitions=[[0.9, 0.1], [0.1, 0.9]],
    )
    steps = ss.sample(truth, 200, seed=0).select("y", run=np.arange(200) // 50, t=np.arange(200))
    options = {"sequence": "run", "time": "t", "restarts": 1, "tol": 1e-3, "folds": 2}
    choice = ss.choose_states(ss.hmm(5), steps, "x", [1, 2, 3], criterion="held-out", **options)
    assert isinstance(choice.model, ss.DynamicNetwork)
    assert choice.count == 2


def test_one_state_with_no_past_still_explains_its_children():
    table = answers(2, 60).select("a", x=np.random.default_rng(0).normal(size=60))
    choice = ss.choose_states(ss.DynamicNetwork("h -> a, x; x[t-1] -> x"), table, "h", [1])
    whole = ss.log_likelihood(choice.model, table).sum()
    assert choice.table[0].log_likelihood == pytest.approx(whole)


@pytest.mark.parametrize("cpd", [ss.Mixture([ss.Gaussian()] * 2), ss.Gaussian(form="tied")])
def test_ties_and_other_cpds(cpd):
    table = answers(2).select("a", "d", "g", x=np.random.default_rng(0).normal(size=300))
    model = classes(table, tie={"same": ["a", "d", "g"]}, cpds={"x": cpd})
    choice = ss.choose_states(model, table, "h", [1, 2], **QUICK)
    assert (choice.count, choice.model.ties) == (2, model.ties)
    for each in choice.table:
        whole = ss.log_likelihood(choice.models[each.states], table).sum()
        assert each.log_likelihood == pytest.approx(whole)


@pytest.mark.parametrize(
    ("variable", "options", "message"),
    [
        ("hh", {}, "no variable 'hh'"),
        ("a", {}, "no children"),
        ("h", {"criterion": "aic"}, "criterion= is one of"),
        ("h", {"counts": 3}, "such as range"),
        ("h", {"counts": [0, 1]}, "1 or more"),
        ("h", {"weight": "n"}, "Did you mean 'weights'"),
        ("h", {"fixed": "a"}, "'a' is fixed"),
        ("h", {"criterion": "held-out", "folds": 40}, "30 rows cannot be dealt into 40 folds"),
    ],
)
def test_bad_requests_are_explained(variable, options, message):
    table = answers(2, 30)
    with pytest.raises(ss.Error, match=message):
        ss.choose_states(classes(table), table, variable, **options)


def test_the_command_line(tmp_path, capsys):
    answers(3).write_csv(tmp_path / "t.csv")
    command = ["fit", "h -> *", str(tmp_path / "t.csv"), "--restarts", "2", "--tol", "1e-4"]
    assert run([*command, "--hidden", "h=auto", "-o", str(tmp_path / "m.toml")]) == 0
    assert "h: 3 states" in capsys.readouterr().out
    assert len(ss.read(tmp_path / "m.toml").states("h")) == 3
    assert run([*command, "--hidden", "h=2..4", "--criterion", "cheeseman-stutz", "--json"]) == 0
    choice = json.loads(capsys.readouterr().out)["choice"]
    assert (choice["count"], [each["states"] for each in choice["table"]]) == (3, [2, 3, 4])
    for wrong in ("h=4..2", "h=auto,a=auto", "h=2 --criterion bic", "h=auto --validation 0.2"):
        assert run([*command, "--hidden", *wrong.split()]) == 2
