import json
import os
import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest

import sepset as ss
from sepset.cli.main import run
from sepset.learning.parameters.reading import observe
from tests.oracle import close, posterior, random_network, shared
from tests.structure.slow import table

B = ss.BayesianNetwork
WAVES = {"Wind": [0, 0, 1, 1], "Wave": [0, 1, 0, 1], "n": [14, 3, 5, 18]}
STICKY = [[0.9, 0.1], [0.15, 0.85]]
TRUTH = B(
    "a, b -> c -> d -> e",
    dict.fromkeys("abcde", 2),
    {
        "a": [0.5, 0.5],
        "b": [0.4, 0.6],
        "c": [STICKY, [[0.3, 0.7], [0.02, 0.98]]],
        "d": STICKY,
        "e": STICKY,
    },
)


def rows_of(model, count, blanks=0.0, **options):
    frame = ss.sample(model, count, seed=0, **options).to_pandas()
    blank = np.random.default_rng(1).random(frame.shape) < blanks
    return frame.mask(blank & frame.columns.isin(model.variables))


def test_case_25_the_data_do_not_orient_the_edge():
    assert ss.score("Wind; Wave", WAVES, "bic", weights="n") == pytest.approx(-58.6389301715)
    found = ss.learn(WAVES, "hill-climb", "bic", weights="n")
    assert found.report.structure.value == pytest.approx(-52.7719766608)
    assert found.report.structure.undirected == found.arcs
    assert "Wind -- Wave" in repr(found.report)
    banned = ss.learn(WAVES, "hill-climb", "bic", weights="n", forbid="Wind -> Wave")
    assert (banned.arcs, banned.report.structure.undirected) == ((("Wave", "Wind"),), ())


def test_case_25_every_process_learns_the_same():
    columns = table(2, 13)
    here = [ss.learn(columns, method).arcs for method in ("orders", "tree")]
    code = (
        f"import sepset as ss; print(ss.learn({WAVES}, 'hill-climb', 'bic', weights='n').arcs, "
        f"[ss.learn({columns}, method).arcs for method in ('orders', 'tree')])"
    )
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", code],
            env=os.environ | {"PYTHONHASHSEED": str(seed)},
            stdout=subprocess.PIPE,
        )
        for seed in range(6)
    ]
    [printed] = {each.communicate()[0] for each in processes}
    assert printed.decode().strip() == f"(('Wind', 'Wave'),) {here}"


@pytest.mark.parametrize("method", ["orders", "hill-climb", "tabu", "tree", "exact", "pc"])
@pytest.mark.parametrize("blanks", [0, 0.1])
def test_the_order_of_the_columns_changes_nothing(method, blanks):
    rows = rows_of(random_network(4, 13), 300, blanks)
    one, other = ss.learn(rows, method), ss.learn(rows[rows.columns[::-1]], method)
    assert one.variables == tuple(rows.columns) == other.variables[::-1]
    assert set(one.arcs) == set(other.arcs)


def test_weights_are_repeated_rows():
    rows = rows_of(TRUTH, 2000)
    merged = rows.value_counts().reset_index()
    for method in ("orders", "pc"):
        assert ss.learn(merged, method, weights="count") == ss.learn(rows, method)


def test_the_result_is_an_ordinary_fit_that_saves_and_updates(tmp_path):
    rows = rows_of(TRUTH, 2000)
    found = ss.learn(rows)
    assert ss.compare(found, TRUTH).shd == 0
    assert found == ss.fit(found.without_cpds(), rows)
    assert ss.update(found, rows).report.rows == 4000
    for model in (found, ss.learn(rows, "pc")):
        for name in ("m.toml", "m.json"):
            ss.write(model, tmp_path / name)
            assert ss.read(tmp_path / name).report == model.report


def test_interventions_orient_what_observation_cannot():
    truth = B("b -> a", {"a": 2, "b": 2}, {"b": [0.5, 0.5], "a": STICKY})
    for cause, effect in ("ba", "ab"):
        parts = [
            rows_of(truth, 400),
            *(rows_of(truth, 200, do={"a": s}).assign(set="a") for s in (0, 1)),
        ]
        rows = (
            pd.concat(parts)
            .rename(columns={"b": cause, "a": effect})
            .replace({"set": {"a": effect}})
        )
        for data in (rows, rows.assign(**{cause: rows[cause].mask(np.arange(800) % 9 == 0)})):
            found = ss.learn(data, interventions="set")
            assert (found.arcs, found.report.structure.undirected) == (((cause, effect),), ())


def test_blanks_are_drawn_from_the_joint_posterior():
    rows = [{"a": None, "b": 1, "c": None, "e": 0}] * 20_000
    filled = observe(TRUTH, rows).completed(TRUTH, np.random.default_rng(0)).rows
    cells = sum(filled.column(TRUTH.layout.numbers[v]) << i for i, v in enumerate("dca"))
    expected = posterior(TRUTH, "acd", {"b": 1, "e": 0}).reshape(-1)
    close(np.bincount(cells, minlength=8) / 20_000, expected, 0.012)


def test_structural_em_recovers_a_network_that_no_row_shows_whole():
    rows = rows_of(TRUTH, 5000, 0.1)
    rows = rows.mask(np.arange(5000)[:, None] % 5 == np.arange(5))
    found = ss.learn(rows, score="bic")
    assert ss.compare(found, TRUTH).shd == 0
    assert found.report.rows == 5000
    assert found.report.structure.value == pytest.approx(ss.score(found, rows), abs=3)


def test_structural_em_takes_numbers_with_blanks():
    truth = B(
        "g -> x -> y -> z",
        {"g": 2},
        {
            "g": [0.5, 0.5],
            "x": ss.Gaussian({0: 0, 1: 3}, 1),
            "y": ss.Gaussian(0, 1, {"x": 1}),
            "z": ss.Gaussian(0, 1, {"y": -1}),
        },
    )
    assert ss.compare(ss.learn(rows_of(truth, 1500, 0.15)), truth).shd == 0


def test_a_hidden_variable_keeps_only_the_children_that_need_it():
    names = list("pqrs")
    cpds = {"h": [0.4, 0.6], "z": [0.5, 0.5]} | dict.fromkeys(names, STICKY)
    truth = B("h -> p, q, r, s; z", dict.fromkeys(cpds, 2), cpds)
    found = ss.learn(rows_of(truth, 3000).drop(columns="h"), hidden={"h": 2})
    assert ss.compare(found, truth).shd == 0
    assert found.report.hidden == ("h",)


@pytest.mark.parametrize("blanks", [0, 0.1])
def test_the_arcs_of_a_dynamic_network(blanks):
    truth = ss.DynamicNetwork(
        "x[t-1] -> x -> y; y[t-2] -> z",
        dict.fromkeys("xyz", 2),
        dict.fromkeys("xyz", STICKY),
        initial=dict.fromkeys("xz", (0.5, 0.5)),
    )
    rows = rows_of(truth, 50, blanks, sequences=60).sample(frac=1, random_state=0)
    found = ss.learn(rows, sequence="sequence", time="time", lags=2)
    assert set(found.arcs) == set(truth.arcs)
    assert not found.report.structure.undirected
    if not blanks:
        keys = {"sequence": "sequence", "time": "time"}
        assert found.report.structure.value == pytest.approx(ss.score(found, rows, "auto", **keys))
        assert set(ss.learn(rows, "pc", lags=2, **keys).arcs) == set(truth.arcs)
        assert ("x[t-1]", "x") not in ss.learn(rows, forbid="x[t - 1] -> x", **keys).arcs


def test_a_raw_table_needs_no_help():
    rng = np.random.default_rng(0)
    rich = rng.random(400) < 0.3
    rows = {
        "name": [f"person {i}" for i in range(400)],
        "empty": [None] * 400,
        "same": ["x"] * 400,
        "rich": rich.tolist(),
        "gain": (rich * rng.exponential(50, 400)).tolist(),
        "age": (rng.normal(40, 5, 400) + 10 * rich).tolist(),
    }
    found = ss.learn(rows)
    assert found.report.types == {
        "same": "discrete",
        "rich": "discrete",
        "gain": "binned",
        "age": "continuous",
    }
    assert len(found.states("gain")) > 2
    assert all(word in " ".join(found.report.notes) for word in ("'name'", "'empty'", "'gain'"))
    assert ss.compare(found, "gain -> rich -> age; same").shd == 0
    assert ("age", "rich") in ss.learn(rows, tiers=["age", "rich"], ignore="gain").arcs


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": "Wnd -> Wave"}, "Did you mean 'Wind'"),
        ({"forbid": [("Wind", "wave")]}, "Did you mean 'Wave'"),
        ({"tiers": [["Wind"], ["Waves"]]}, "Did you mean 'Wave'"),
        ({"ignore": "Wnd"}, "Did you mean 'Wind'"),
        ({"types": {"Wnd": "discrete"}}, "Did you mean 'Wind'"),
        ({"method": ss.TAN("Wnd")}, "Did you mean 'Wind'"),
        ({"start": "Wind -> Wave; Rain"}, "no variable 'Rain'"),
        ({"require": "Wind -> Wave", "forbid": "* -> Wave"}, "required, but forbid="),
        ({"require": "Wind -> Wave", "tiers": "Wave -> Wind"}, "earlier tier"),
        ({"require": "Wind -> Wave -> Wind"}, "cycle"),
        ({"method": ss.HillClimb(candidates={"Wnd": []}), "score": "k2"}, "Did you mean 'Wind'"),
        ({"require": "Wind -> Wind"}, "its own parent"),
        ({"require": "Wind -> Wave", "max_parents": 0}, "max_parents is 0"),
        ({"require": ("Wind", "Wave")}, "takes arcs"),
        ({"start": "Wind -> Wave", "forbid": "Wind -> Wave"}, "in start=, but"),
        ({"tiers": ["Wind", "Wind"]}, "two tiers"),
        ({"method": "hill climb"}, "Did you mean 'hill-climb'"),
        ({"method": "pc", "score": "bic"}, "takes no score"),
        ({"time_limit": -1}, "time_limit"),
        ({"arc_prior": 1}, "between 0 and 1"),
        ({"hidden": "h"}, "maps each hidden"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ss.Error, match=message):
        ss.learn(WAVES, weights="n", **options)


def test_a_search_that_runs_out_of_time_says_so():
    found = ss.learn(table(0, 13), time_limit=0, require="v0 -> v1")
    assert ("v0", "v1") in found.arcs
    assert "time_limit" in " ".join(found.report.notes)


def test_bootstrap_rates_arcs_and_averages_them():
    rows = rows_of(TRUTH, 1500).assign(f=lambda f: f.a.where(np.arange(1500) % 3 > 0, 0))
    for data, weights in ((rows, None), (rows.value_counts().reset_index(), "count")):
        found = ss.bootstrap(data, 12, weights=weights)
        assert found.strength("d", "c") == 1 > 0.3 > found.strength("a", "e")
        shares = {row[:2]: row[2:] for row in found.to_frame().rows()}
        assert all(sum(row[1:]) == pytest.approx(row[0]) for row in shares.values())
        assert shares["c", "d"][1] > 0.7
        assert (shares.get(("a", "f")) or shares["f", "a"])[3] > 0.7
        assert ss.compare(found.network(), "f -> a; a, b -> c -> d -> e").shd == 0


def test_one_long_sequence_is_resampled_in_blocks():
    cells = np.random.default_rng(3).integers(2, size=(4, 600))
    found = ss.bootstrap(dict(zip("abcd", cells, strict=True)), 10, lags=1, score="aic")
    assert 0 < found.to_frame()["strength"].min() < 0.5


def test_compare_counts_links_and_directions():
    found = ss.compare("a -> b -> c; a -> d", "a, c -> b; c -> d")
    assert (found.shd, found.missing, found.extra) == (4, (("c", "d"),), (("a", "d"),))
    assert (found.precision, found.recall, found.directed_recall) == (2 / 3, 2 / 3, 0)
    assert ss.compare("a -> b", "b -> a").shd == 0
    assert ss.compare("a -> b", "b -> a", equivalence=False).misdirected == (("a", "b"),)
    assert ss.compare(ss.cpdag(TRUTH), TRUTH).shd == 0
    with pytest.raises(ss.ModelError, match="'c'"):
        ss.compare("a -> b", "a -> c -> b")


def test_the_command(tmp_path, capsys):
    data, saved = str(tmp_path / "rows.csv"), str(tmp_path / "m.toml")
    rows_of(TRUTH, 1500).to_csv(data, index=False)
    assert run(["learn", data, "-o", saved]) == 0
    printed = capsys.readouterr().out
    assert "a, b -> c" in printed
    assert "does not prove a cause" in printed
    assert run(["graph", "compare", saved, "a, b -> c -> d -> e", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["shd"] == 0
    for options, arc in (
        (["--method", "tan:e"], ["e", "a"]),
        (["--method", "pc:g:0.05", "--forbid", "d -> e"], ["e", "d"]),
        (["--score", "bdeu:10", "--require", "e -> a", "--restarts", "1"], ["e", "a"]),
        (["--tiers", "e -> *", "--bootstrap", "3", "--ignore", "a"], ["e", "d"]),
    ):
        assert run(["learn", data, "--json", *options]) == 0
        assert arc in json.loads(capsys.readouterr().out)["arcs"]
    assert run(["learn", data, "--require", "a -> q"]) == 2
    assert "no variable 'q'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("votes.csv", 435),
        ("mushroom.csv.gz", 8124),
        ("titanic.csv", 1309),
        ("adult_train.csv.gz", 32561),
    ],
)
def test_the_command_runs_unaided_on_real_tables(name, rows, capsys):
    assert run(["learn", str(shared(f"tables/{name}")), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["rows"] == rows
    assert len(found["arcs"]) >= len(found["variables"])


def test_numbers_that_are_nearly_functions_of_each_other_get_no_extra_arcs():
    cells = np.random.default_rng(0).normal(size=(4, 1000)) * [[1], [1e-3], [1e-3], [1e-3]]
    found = ss.learn(dict(zip("abcd", cells.cumsum(axis=0), strict=True)))
    assert ss.compare(found, "a -> b -> c -> d").shd == 0


def test_a_state_seen_once_does_not_cost_a_number_its_parent():
    kinds = [0] * 100 + [1] * 100 + [2]
    rows = {"kind": kinds, "x": np.random.default_rng(0).normal(kinds, 0.3)}
    assert ss.learn(rows).arcs == (("kind", "x"),)


def test_a_column_that_hardly_varies_gets_no_arc():
    copies = dict.fromkeys("abc", [0, 1] * 500)
    found = ss.learn(copies | {"y": [1] + [0] * 999, "z": [0] * 1000}, states={"z": 6})
    assert {name for arc in found.arcs for name in arc} == set("abc")


def test_blanks_in_a_table_of_counts_make_no_false_arc():
    counts = pd.DataFrame(product([0, 1, None], repeat=3), columns=list("abc")).assign(n=3000)
    assert not ss.learn(counts, weights="n").arcs
    heavy = ss.learn(counts.assign(n=1e9), weights="n")
    assert not heavy.arcs
    assert "less than their weight" in " ".join(heavy.report.notes)


def test_a_column_that_is_mostly_blank_gets_its_arc():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    shown = np.where(np.arange(2000) < 80, 1, np.nan)
    found = ss.learn({"u": x > 0, "v": (x > 0) * shown, "w": noise, "y": (noise + x[::-1]) * shown})
    assert ss.compare(found, "u -> v; w -> y").shd == 0


@pytest.mark.parametrize("method", ["hill-climb", "orders"])
def test_columns_of_very_many_states_are_joined_by_no_redundant_arc(method):
    codes = np.arange(1500) % 150
    columns = {"code": codes, "name": codes[::-1], "odd": codes % 2}
    assert len(ss.learn(columns, method, types=dict.fromkeys(columns, "discrete")).arcs) == 2


def test_a_number_is_binned_if_its_past_drives_a_state():
    heat, other = np.random.default_rng(0).normal(size=(2, 500))
    found = ss.learn({"heat": heat, "other": other, "alarm": np.roll(heat, 1) > 0}, lags=1)
    assert found.arcs == (("heat[t-1]", "alarm"),)
    assert (found.report.types["heat"], found.report.types["other"]) == ("binned", "continuous")


def test_setting_both_ends_of_an_arc_does_not_orient_it():
    rows = {"a": [0, 1] * 50, "b": [0, 1] * 50, "set": [True] * 20 + [False] * 80}
    found = ss.learn(rows, interventions={"a": "set", "b": "set"})
    assert found.report.structure.undirected == found.arcs != ()


def test_blocks_of_a_sequence_keep_their_past():
    cells = np.tile(np.random.default_rng(0).integers(2, size=23), 9)
    assert (
        ss.bootstrap({"s": cells}, 2, lags=23, max_parents=1, method="hill-climb").strength(
            "s", "s[t-23]"
        )
        == 1
    )


def test_odd_names_stay_names():
    rows = dict.fromkeys(["*", "b", "b[t-1]"], [0, 1] * 20)
    assert set(ss.learn(rows, ss.TAN("b")).children("b")) == {"*", "b[t-1]"}
    assert not ss.learn(rows, arc_prior=1e-100).arcs
    with pytest.raises(ss.DataError, match="named like a step"):
        ss.learn(rows, lags=1)


def test_a_refit_remembers_that_the_arcs_came_from_data():
    rows = rows_of(TRUTH, 300)
    structure = ss.fit(ss.learn(rows, "tree"), rows).report.structure
    assert (structure.arcs, structure.value) == (4, None)
