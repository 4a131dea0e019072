import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sepset as ss

B = ss.BayesianNetwork
ROWS = "x,p,\ny,q,\n" * 50


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (path := tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return path

    return save


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("a,b,note\n" + ROWS + 'x,p,"oops\n' + ROWS, 102),
        ("a,b,note\n" + ROWS + 'x,p,"oops\n' + ROWS + 'x,p,"again\n' + ROWS, 102),
        ("a,b,note\n" + ROWS + 'x,p,"oops', 102),
        ('a\nx\n"y\nz\n', 3),
        ('a,"b\nx,y\n', 1),
    ],
    ids=range(5),
)
def test_an_unclosed_quote_names_its_line(saved, text, line):
    with pytest.raises(ss.FormatError, match=f"line {line}: a quote opens"):
        ss.read_table(saved(text))


@pytest.mark.parametrize(
    ("text", "columns", "height"),
    [
        ("a,b,,\nx,y,n1,n2\nz,w,,", ["a", "b", "column 3", "column 4"], 2),
        ("lang\nC;Java\nC;Go\nGo;R\nR;C", ["lang"], 4),
        ("Exported,2024-01-01\na,b,c\nx,y,z", ["a", "b", "c"], 1),
        ("# made by foo, v1\na,b\nx,y", ["a", "b"], 1),
        ("# of pets,b\nx,y", ["# of pets", "b"], 1),
        (",a\n0,x\n1,y", ["column 1", "a"], 2),
        ("Survey\nregion,2019,2020\nx,1,2", ["region", "2019", "2020"], 1),
        ('a,b\r"x\ny",1\rz,2\r', ["a", "b"], 2),
        ('a,b\n"' + "x" * 200_000 + '",y\n"z" ,w\n', ["a", "b"], 2),
    ],
    ids=range(9),
)
def test_the_header_and_every_row_are_found(saved, text, columns, height):
    table = ss.read_table(saved(text))
    assert (table.columns, table.height) == (columns, height)


@pytest.mark.parametrize(
    "text", ["a,b,\nx,y,n1\nz,w,n2", "Exported,today,\na,b,c\nx,y,1\nz,w,2"], ids=range(2)
)
def test_the_variables_settle_a_doubtful_header(saved, text):
    with pytest.raises(ss.FormatError, match="could be that line or line 2"):
        ss.read_table(saved(text))
    assert ss.fit(B("a -> b"), saved(text)).states("a") == ("x", "z")


def test_a_bar_in_a_single_column_is_not_guessed_to_be_a_separator(saved):
    path = saved("a\nx|1\ny|2\n")
    with pytest.raises(ss.FormatError, match="could be that line or line 2"):
        ss.read_table(path)
    assert ss.fit(B("a"), path).states("a") == ("x|1", "y|2")


def test_numbers_spelt_differently_never_merge(saved):
    path = saved("a\n" + "3.1\n3.10\n3.9\n" * 9)
    assert ss.read_table(path)["a"].n_unique() == 3
    with pytest.raises(ss.DataError, match=r"both '3\.1' and '3\.10'"):
        ss.fit(B("a"), path)
    assert ss.fit(B("a"), saved("a\n" + "1.0\n2.0\n" * 9)).states("a") == (1, 2)


def test_impute_leaves_other_columns_as_written(saved):
    model = ss.fit(B("a"), {"a": [1, 1, 2]})
    filled = ss.impute(model, saved("id,phone,note,n,a\n1.10,+41,NA,5,\n1.2,42,?,6,2\n"))
    assert filled.rows() == [("1.10", "+41", "NA", 5, 1), ("1.2", "42", "?", 6, 2)]


def test_identifiers_and_measurements_in_disguise(saved):
    heights = [f"{1.5 + i % 50 / 100:.2f}" for i in range(500)]
    commas = saved("a;b\n" + "".join(f"{h.replace('.', ',')};x\n" for h in heights))
    assert ss.fit(B("a"), commas).cpd("a").mean == pytest.approx(1.745)
    with pytest.raises(ss.DataError, match=r"measurements.*--ignore a"):
        ss.fit(B("a", cpds={"a": ss.Tree()}), commas)
    table = pl.DataFrame({"a": [f"id{i}" for i in range(20_000)], "n": 3})
    with pytest.raises(ss.DataError, match="identifiers"):
        ss.fit(B("a"), table, weights="n")
    assert len(ss.fit(B("a"), table[:200], weights="n").states("a")) == 200


def test_declared_order_survives_arrow_and_parquet(tmp_path):
    words = pd.Categorical(["hi", "lo", None], ["lo", "mid", "hi"])
    frame = pd.DataFrame({"a": words, "b": pd.Categorical([1, None, 3], [3, 2, 1])})
    frame.to_parquet(path := tmp_path / "t.parquet")
    expected, table = ss.fit(B("a; b"), frame, 1), pa.table(frame)
    for data in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert ss.fit(B("a; b"), data, 1) == expected
    for data in (path, ss.read_table(path), pd.read_parquet(path, dtype_backend="pyarrow")):
        assert ss.fit(B("a"), data, 1).states("a") == ("lo", "mid", "hi")


def test_missing_applies_to_parquet(tmp_path):
    table = pl.DataFrame({"a": ["x", "-"], "b": [-9, 1], "c": ["-", "y"]})
    table.cast({"c": pl.Enum(["y", "-"])}).write_parquet(path := tmp_path / "t.parquet")
    read = ss.read_table(path, missing=["-", "-9"])
    assert (read.rows(), read["c"].dtype) == ([("x", None, None), (None, 1, "y")], pl.Enum(["y"]))


def test_a_named_index_is_a_column():
    frame, model = (
        pd.DataFrame({"a": list("xxy"), "b": list("pqq")}),
        B("a -> b", {"a": ["x", "y"]}),
    )
    assert ss.fit(model, frame.set_index("a")) == ss.fit(model, frame)


def test_errors_say_what_would_work(saved):
    for encoding in ("utf-16", "utf-16-le", "cp1252"):
        with pytest.raises(ss.FormatError, match="--encoding"):
            ss.read_table(saved("a\né\n", encoding))
    with saved("a\nx\n").open() as file, pytest.raises(ss.DataError, match="path"):
        ss.read_table(file)


def test_numbers_with_units_or_separators_are_named(saved):
    for form in ("{:,.1f}", "{:.0f} kg"):
        path = saved("a;b\n" + "".join(f"{form.format(900 + 7.3 * i)};x\n" for i in range(50)))
        with pytest.raises(ss.DataError, match="without units and thousands separators"):
            ss.fit(B("a"), path)
