from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sepset as ss
from sepset.data.tables import as_frame

KINDS = {"polars": pl.DataFrame, "pandas": pd.DataFrame, "arrow": pa.table, "lists": dict}


def columns(size=103):
    random = np.random.default_rng(0)
    return {
        "id": list(range(size)),
        "y": random.choice(["a", "b", "c"], size, p=[0.7, 0.2, 0.1]).tolist(),
        "who": random.integers(12, size=size).tolist(),
        "n": random.integers(0, 9, size).tolist(),
    }


def cells(table, name):
    return table[name].to_pylist() if isinstance(table, pa.Table) else table[name].to_list()


@pytest.mark.parametrize("kind", KINDS)
def test_every_row_is_in_one_table_of_the_same_kind(kind):
    data = KINDS[kind](columns())
    parts = ss.split(data, 0.2, 0.1, stratify="y")
    assert {type(part) for part in parts} == {pl.DataFrame if kind == "lists" else type(data)}
    ids = [cells(part, "id") for part in parts]
    assert list(map(len, ids)) == [72, 10, 21]
    assert sorted(row for own in ids for row in own) == list(range(103))
    assert all(own == sorted(own) for own in ids)
    assert ids == [cells(p, "id") for p in ss.split(columns(), 0.2, 0.1, stratify="y")]
    assert ids != [cells(p, "id") for p in ss.split(data, 0.2, 0.1, stratify="y", seed=1)]


def test_folds_are_even_overall_and_in_each_class():
    folds = ss.split(columns(), folds=5, stratify="y")
    assert sorted(row for _, test in folds for row in test["id"]) == list(range(103))
    assert all(sorted([*train["id"], *test["id"]]) == list(range(103)) for train, test in folds)
    assert np.ptp([test.height for _, test in folds]) == 1
    for label in "abc":
        assert np.ptp([(test["y"] == label).sum() for _, test in folds]) <= 1


@pytest.mark.parametrize("option", ["groups", "sequence"])
def test_groups_and_sequences_stay_whole(option):
    for train, test in ss.split(columns(), folds=4, stratify="y", **{option: "who"}):
        assert not set(train["who"]) & set(test["who"])
        assert test["who"].n_unique() == 3


def test_one_sequence_is_cut_in_order_of_time():
    data = {"t": np.random.default_rng(0).permutation([*range(8), *range(10, 14)]).tolist()}
    train, test = ss.split(data, 0.25, time="t")
    assert (sorted(train["t"]), sorted(test["t"])) == ([*range(8), 10], [11, 12, 13])
    ends = [(max(a["t"]), min(b["t"]), len(b)) for a, b in ss.split(data, folds=2, time="t")]
    assert ends == [(3, 4, 4), (7, 10, 4)]


@pytest.mark.parametrize("kind", KINDS)
def test_whole_counts_are_divided(kind):
    data, total = columns(), Counter()
    tests = [test for _, test in ss.split(KINDS[kind](data), folds=3, weights="n")]
    for test in tests:
        total.update(dict(zip(cells(test, "id"), cells(test, "n"), strict=True)))
    assert dict(total) == dict(zip(data["id"], data["n"], strict=True))
    assert np.ptp([sum(cells(test, "n")) for test in tests]) <= 1


def test_huge_counts_are_divided_and_fractions_are_not():
    train, test = ss.split({"n": [3 * 10**12, 10**12]}, 0.25, weights="n")
    assert (train["n"] + test["n"]).to_list() == [3 * 10**12, 10**12]
    assert test["n"].to_list() == pytest.approx([7.5e11, 2.5e11], rel=1e-4)
    train, test = ss.split({"n": [1.5, 2, 3, 40]}, 0.25, weights="n")
    assert sorted([*train["n"], *test["n"]]) == [1.5, 2, 3, 40]


def test_the_cells_of_a_file_mean_what_they_mean_in_the_whole_file(tmp_path):
    (path := tmp_path / "t.csv").write_text("land,code\nNA,1\n1,2\nFR,3\n,x\n")
    assert as_frame(path).take(np.array([0, 1])).columns(["land"], {})[0].values == ["1", "NA"]
    tests = [test for _, test in ss.split(path, folds=4)]
    assert pl.concat(tests).sort("code").equals(ss.read_table(path))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": 1.5}, "test must be between 0 and 1"),
        ({"test": 0.6, "validation": 0.4}, "leaves no training"),
        ({"test": 0.001}, "0.001 of 103 rows leaves a part with none"),
        ({"test": 0.2, "folds": 3}, "not both"),
        ({"folds": 1}, "2 or more"),
        ({"folds": 20, "groups": "who"}, "too many for 12 groups"),
        ({"groups": "whom"}, "Did you mean 'who'"),
        ({"groups": "y", "sequence": "who"}, "must lie in one group"),
        ({"groups": "gaps"}, "its group is not known"),
        ({"stratify": "x"}, "holds measurements"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(ss.Error, match=message):
        ss.split(columns() | {"x": np.linspace(0, 1, 103), "gaps": [1] * 102 + [None]}, **options)
