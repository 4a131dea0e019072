import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sepset as ss
from tests.oracle import close, same_tables

COLUMNS = {
    "size": [10, 2, None, 2, 10, 2],
    "word": ["b", None, "a", "a", "None", "b"],
    "flag": [True, False, True, None, True, False],
}
MODEL = ss.BayesianNetwork("size -> word, flag")
KINDS = {
    "records": lambda c: pl.DataFrame(c).to_dicts(),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "pandas": pd.DataFrame,
    "nullable pandas": lambda c: pd.DataFrame(c).convert_dtypes(),
    "arrow": pa.table,
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_gives_the_same_model(kind):
    fitted = ss.fit(MODEL, KINDS[kind](COLUMNS), 1)
    assert repr(list(fitted.states("size") + fitted.states("flag"))) == "[2, 10, False, True]"
    assert fitted.states("word") == ("a", "b", "None")
    same_tables(fitted, ss.fit(MODEL, COLUMNS, 1))


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.parquet", "t.csv.gz"])
def test_files_give_the_same_numbers(tmp_path, name):
    from sepset.data.tables import write_table

    write_table(pl.DataFrame(COLUMNS), tmp_path / name)
    truth = ss.fit(MODEL, COLUMNS, 1)
    close(ss.fit(MODEL, tmp_path / name, 1).parameters.values, truth.parameters.values)
    close(ss.log_likelihood(truth, tmp_path / name), ss.log_likelihood(truth, COLUMNS))


@pytest.mark.parametrize("kind", ["polars", "pandas", "nullable pandas", "arrow"])
def test_a_frame_in_gives_the_same_kind_out(kind):
    model, data = ss.fit(MODEL, COLUMNS, 1), KINDS[kind]({**COLUMNS, "id": list("uvwxyz")})
    predicted, filled = ss.predict(model, data, "size"), ss.impute(model, data)
    assert type(predicted) is type(filled) is type(data)
    filled = pa.table(filled).to_pydict()
    assert filled["id"] == list("uvwxyz")
    for name, cells in COLUMNS.items():
        assert None not in filled[name]
        assert all(old in (None, new) for old, new in zip(cells, filled[name], strict=True))


def test_a_pandas_index_is_kept():
    data = pd.DataFrame(COLUMNS, index=[9, 9, 7, 6, 5, 4])
    model = ss.fit(MODEL, data)
    assert ss.predict(model, data, "size").index.equals(data.index)
    assert ss.impute(model, data).index.equals(data.index)


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"a": pd.Categorical(["hi", "lo"], ["lo", "mid", "hi"])}),
        pl.DataFrame({"a": ["hi", "lo"]}, {"a": pl.Enum(["lo", "mid", "hi"])}),
        pa.table({"a": pa.DictionaryArray.from_arrays([2, 0], ["lo", "mid", "hi"])}),
    ],
)
def test_a_categorical_keeps_its_declared_order(data):
    fitted = ss.fit(ss.BayesianNetwork("a"), data, 0)
    assert list(fitted.cpd("a").row().items()) == [("lo", 0.5), ("mid", 0), ("hi", 0.5)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"user{i}" for i in range(200)], "identifiers"),
        (list(range(200)), "identifiers or measurements"),
    ],
)
def test_a_column_that_is_not_categorical_says_what_to_do(cells, message):
    with pytest.raises(ss.DataError, match=f"'a' has 200 different .* {message}.* bin it"):
        ss.fit(ss.BayesianNetwork("a"), pl.DataFrame({"a": cells}))


def test_a_missing_column_is_never_guessed():
    with pytest.raises(ss.DataError, match=r"no column 'sizes'\. Did you mean 'size'"):
        ss.fit(ss.BayesianNetwork("sizes -> word"), COLUMNS)
