import polars as pl
import pytest

import sepset as ss
from sepset.data.tables import open_table, write_table

CLEAN = "code,answer,n\n007,yes,1\n01,None,\n007,no,3\n"
ROWS = [("007", "yes", 1), ("01", "None", None), ("007", "no", 3)]


def read(tmp_path, text, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return ss.read_table(path, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n")),
        "Survey of 2020\n\n" + CLEAN,
        "Survey of 2020,,\n,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("None,", "None,?"),
        CLEAN.replace("None,", "None,NA"),
        CLEAN.replace("yes", '"yes"'),
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    table = read(tmp_path, text)
    assert (table.columns, table.rows()) == (["code", "answer", "n"], ROWS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (CLEAN + "1,2\n", "line 5: this row has 2 cells"),
        (CLEAN + "1,2,3,4\n", "line 5: this row has 4 cells"),
        ("a,a\n1,2\n", "two columns are called 'a'"),
        ("a\ncafé\n".encode("cp1252"), "line 2: this is not UTF-8"),
        ("a,b\nx,1\nNA,2\n", "could be a blank or a state"),
    ],
)
def test_a_bad_or_ambiguous_file_is_explained(tmp_path, text, message):
    with pytest.raises(ss.Error, match=message):
        read(tmp_path, text)


def test_the_user_may_say_what_is_blank_and_name_an_encoding(tmp_path):
    text = "a\nné\nNA\n-\n".encode("cp1252")
    assert list(read(tmp_path, text, missing="-", encoding="cp1252")["a"]) == ["né", "NA", None]


def test_cells_that_differ_in_case_are_matched_or_asked_about(tmp_path):
    (path := tmp_path / "t.csv").write_text("RAIN\nYes\nyes \nno\n")
    fitted = ss.fit(ss.BayesianNetwork("rain", {"rain": ["no", "yes"]}), path, 0)
    assert fitted.cpd("rain").row()["yes"] == 2 / 3
    with pytest.raises(ss.DataError, match="both 'Yes' and 'yes'"):
        ss.fit(ss.BayesianNetwork("rain"), path)


def test_text_that_we_write_is_never_a_formula_and_comes_back(tmp_path):
    table = pl.DataFrame({"=x": ["=1+1", "@a", "-5", "'=b", "+"]})
    write_table(table, tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text().split()
    assert lines == ["'=x", "'=1+1", "'@a", "-5", "''=b", "+"]
    assert ss.read_table(tmp_path / "t.csv").equals(table)


@pytest.mark.parametrize(
    "text",
    [
        "39, clerk, yes\n50, nurse, no\n38, clerk, no\n41, nurse, yes\n",
        "0,0,1\n1,0,1\n0,1,0\n",
        "0,0\n0,0\n",
        "2.5;2\n1.7;3\n0.2;1\n",
        "0.2713,0.5146\n0.1,0.7\n0.3,0.4\n",
        "no,no,yes\nyes,no,yes\nno,yes,no\n",
        "4,?,a\n5,1,a\n3,2,b\n",
        "3.5\n2.5\n4.25\n",
        "Ann,1,1,0\nBo,0,1,1\nCy,1,0,0\n",
    ],
)
def test_a_first_row_that_is_plainly_data_is_kept(tmp_path, text):
    table = read(tmp_path, text)
    assert table.columns == [f"V{i + 1}" for i in range(table.width)]
    assert table.height == text.count("\n")
    assert "has no header" in open_table(tmp_path / "table.csv").notes[0]
    separator = ";" if ";" in text else ","
    assert table.equals(read(tmp_path, separator.join(table.columns) + "\n" + text))


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n1,0,1\n0,1,0\n1,1,1\n",
        "0,1\n0.5,1.5\n-0.3,0.2\n",
        ",0,1,2\n0,1,0,1\n1,0,1,0\n",
        "0,1,2,3,4\n4,3,2,1,0\n0,1,2,4,3\n1,0,3,3,4\n",
        "0,1\nx,p\ny,q\n",
        "2019,2020\n5,7\n6,8\n",
        "region,2019,2020\nx,1990,2100\ny,2050,1900\n",
        "a,b\nx,p\ny,q\na,b\nx,q\n",
        "yes,age\nyes,30\nno,40\n",
        "yes,town\nyes,x\nno,x\n",
        "tea,milk\ntea,\n,milk\ntea,milk\n",
        "1,2\n",
    ],
)
def test_a_header_is_never_taken_for_data(tmp_path, text):
    assert read(tmp_path, text).height == text.count("\n") - 1
    assert not open_table(tmp_path / "table.csv").notes


@pytest.mark.parametrize(
    "text",
    [
        "0,1\n1,1\n0,0\n",
        "yes\nno\nyes\n",
        "Ann,34\nBo,30\nCy,41\n",
        "400.5,410\n1,2\n2,3\n",
        "yes,no\nyes,yes\nno,no\nno,yes\n",
        "A,B,C\nB,B,A\nA,C,C\n",
        "male,smoker\nmale,non-smoker\nfemale,smoker\n",
        "1,2,4,5\n1,1,5,2\n5,4,3,5\n",
        ",1,2,5\n0,1,1,5\n1,4,3,2\n",
        "0.1,0.5,0.9\n0.03,0.77,0.95\n0.42,0.21,0.6\n",
    ],
)
def test_a_doubtful_first_row_is_asked_about(tmp_path, text):
    with pytest.raises(ss.FormatError, match="line 1 could be a header or a row of data"):
        read(tmp_path, text)
    for header in (True, False):
        assert read(tmp_path, text, header=header).height == text.count("\n") - header


def test_the_variables_say_whether_there_is_a_header(tmp_path):
    (path := tmp_path / "t.csv").write_text("0,1\n1,1\n0,0\n")
    assert ss.fit(ss.BayesianNetwork("0 -> 1"), path).report.rows == 2
    assert ss.fit(ss.BayesianNetwork("V1 -> V2"), path).report.rows == 3


def test_a_model_of_unnamed_columns_keeps_every_row_but_a_plain_header(tmp_path):
    model, path = ss.BayesianNetwork("V1 -> V2"), tmp_path / "t.csv"
    for text in ("sunny,no\n", "sunny,no\nrainy,yes\n", "1,2,3,4,5\n2,2,1,5,4\n"):
        path.write_text(text)
        assert ss.fit(model, path).report.rows == text.count("\n")
    for text in ("sky,age\nsunny,3\n", "sky,play\n" + "sunny,no\nrainy,yes\n" * 10):
        path.write_text(text)
        with pytest.raises(ss.DataError, match="column"):
            ss.fit(model, path)


def test_a_sparse_first_row_is_not_lost_as_a_title(tmp_path):
    text = "7,,\n1.5,2,9\n2.5,3,7\n0.5,1,8\n"
    with pytest.raises(ss.FormatError, match="line 1 could be a title or a row of data"):
        read(tmp_path, text)
    assert read(tmp_path, text, header=False).height == 4
    assert read(tmp_path, "Readings\n" + text, header=False).height == 4
    with pytest.raises(ss.DataError, match="header= is True, False or None"):
        read(tmp_path, text, header=0)
