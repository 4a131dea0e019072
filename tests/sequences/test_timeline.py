"""How a table's rows become steps."""

from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sepset as ss
from tests.sequences.models import answers_in, casino

Y, PLACES = [0, 2, 1, 2, 0, 1], [0, 1, 2, 3, 6, 7]
WITH_BLANKS = {"y": [0, 2, 1, 2, None, None, 0, 1]}
START = datetime(2024, 3, 28)


def ranged(frequency, start=START, **options):
    return pd.date_range(start, periods=8, freq=frequency, **options)[PLACES]


TIMES = {
    "integers": ([p - 3 for p in PLACES], None),
    "whole floats": ([2000.0 + p for p in PLACES], None),
    "tenths": ([0.1 * p for p in PLACES], None),
    "fives": ([5 * p for p in PLACES], 5),
    "dates": ([date(2024, 2, 27) + timedelta(p) for p in PLACES], None),
    "text": ([f"2024-02-2{p}" for p in PLACES], None),
    "slashes": ([f"2024/3/{p + 5}" for p in PLACES], None),
    "fractions": ([f"2024/1/2 9:00:0{p / 4}" for p in PLACES], None),
    "clock": ([f"{9 + p}:15" for p in PLACES], None),
    "compact days": ([int(each) for each in ranged("D").strftime("%Y%m%d")], None),
    "compact quarters": ([int(each) for each in ranged("QS").strftime("%Y%m")], None),
    "compact months": ([int(each) for each in ranged("MS", "2023-11-01").strftime("%Y%m")], None),
    "weeks": (ranged("W"), None),
    "month starts": (ranged("MS"), None),
    "month ends": (ranged("ME"), None),
    "months as text": ([f"2024-0{p + 1}" for p in PLACES], None),
    "quarters": (ranged("QS"), None),
    "years": (ranged("YE"), None),
    "quarter hours": (ranged("15min"), None),
    "stated": (ranged("2D"), "2 days"),
    "timedelta": (ranged("90s"), timedelta(seconds=90)),
    "business days": (ranged("B"), "business day"),
    "days over a clock change": (ranged("D", tz="Europe/Paris"), None),
    "hours over a clock change": (ranged("h", "2024-10-27", tz="Europe/Paris"), None),
    "durations": (pd.to_timedelta(PLACES, "s"), None),
}


@pytest.mark.parametrize("kind", TIMES)
@pytest.mark.parametrize("library", ["pandas", "polars", "arrow", "records", "csv"])
def test_shuffled_rows_and_gaps(kind, library, tmp_path):
    (times, step), order = TIMES[kind], [3, 0, 5, 1, 4, 2]
    frame = pd.DataFrame({"t": times, "y": Y}).iloc[order]
    if library == "csv" and kind == "durations":
        frame["t"] = frame["t"].dt.total_seconds()
    frame.to_csv(tmp_path / "t.csv", index=False)
    data = {
        "pandas": lambda: frame,
        "polars": lambda: pl.from_pandas(frame),
        "arrow": lambda: pa.Table.from_pandas(frame),
        "records": lambda: pl.from_pandas(frame).to_dicts(),
        "csv": lambda: tmp_path / "t.csv",
    }[library]()
    expected = answers_in(ss.smooth(casino(), WITH_BLANKS, "x"), "x")[PLACES][order]
    found = ss.smooth(casino(), data, "x", time="t", step=step)
    np.testing.assert_allclose(np.asarray(found["x=1"]), expected[:, 1])


def test_interleaved_sequences_keep_their_rows_and_their_order():
    frame = pd.DataFrame(
        {"site": list("babaab"), "run": [1, 1, 1, 1, 2, 1], "y": Y}, index=list("uvwxyz")
    )
    found = ss.filter(casino(), frame, "x", sequence=["site", "run"])
    totals = ss.log_likelihood(casino(), frame, sequence=["site", "run"], per="sequence")
    for total, (_, part) in zip(totals, frame.groupby(["site", "run"], sort=False), strict=True):
        pd.testing.assert_frame_equal(found.loc[part.index], ss.filter(casino(), part, "x"))
        assert total == pytest.approx(ss.log_likelihood(casino(), part).sum())
    ahead = ss.forecast(casino(), frame, "y", 2, sequence=["site", "run"])
    assert ahead[["site", "run", "ahead"]].to_numpy().tolist()[1:3] == [["b", 1, 2], ["a", 1, 1]]


def test_a_fitted_model_remembers_its_step(tmp_path):
    fitted = ss.fit(casino(), pd.DataFrame({"t": ranged("D"), "y": Y}), time="t", max_iter=1)
    assert (fitted.report.rows, fitted.report.gaps, fitted.report.blank_cells) == (6, 2, 0)
    ss.write(fitted, tmp_path / "m.toml")
    weekly = pd.DataFrame({"t": ranged("W"), "y": Y})
    np.testing.assert_allclose(
        ss.log_likelihood(ss.read(tmp_path / "m.toml"), weekly, time="t"),
        ss.log_likelihood(fitted, weekly, time="t", step="day"),
    )


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"t": [1, 2, 1]}, {}, "rows 1 and 3 .* same step. If the rows are of several"),
        ({"t": [1, 2, 2], "id": [0, 1, 1]}, {"sequence": "id"}, "id=1.* same step"),
        ({"t": [1, None, 3]}, {}, "row 2 .* is blank"),
        ({"t": [1, 2, 3], "id": ["a", None, "a"]}, {"sequence": "id"}, "blank in row 2"),
        ({"t": ["03/04/2024", "04/04/2024", "05/04/2024"]}, {}, "year first"),
        ({"t": [0.0, 0.3, 0.7]}, {}, "not a whole number of steps"),
        ({"t": [0, 5, 12]}, {"step": 5}, "5 and 12 .* not a whole number"),
        ({"t": [0, 10**9, 2 * 10**9]}, {}, "would have no row"),
        ({"t": [0, 1, 2]}, {"step": "day"}, "a number, not 'day'"),
        ({"when": [0, 1, 2]}, {}, "no column 't'"),
    ],
)
def test_times_that_make_no_sense(columns, options, message):
    with pytest.raises(ss.Error, match=message):
        ss.filter(casino(), columns | {"y": [0, 1, 2]}, "x", time="t", **options)


def test_an_empty_table():
    empty = pl.DataFrame(schema={"t": pl.Int64, "y": pl.Int64})
    assert ss.smooth(casino(), empty, "x", time="t").columns == ["x", "x=0", "x=1"]
    assert ss.decode(casino(), empty).height == len(ss.log_likelihood(casino(), empty)) == 0
    with pytest.raises(ss.DataError, match="nothing to learn"):
        ss.fit(casino(), empty)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_long_column_of_integers_shows_only_the_states_that_occur(frame):
    cells = np.random.default_rng(0).choice([-7, 2, 300], 30_000)
    fitted = ss.fit(ss.BayesianNetwork("a"), frame({"a": cells}), prior=0)
    assert dict(fitted.cpd("a").row()) == {each: (cells == each).mean() for each in (-7, 2, 300)}


def test_lines_of_only_separators_have_no_time(tmp_path):
    (file := tmp_path / "t.csv").write_text("t,y\n0,0\n,\n3,2\n,\n")
    assert ss.log_likelihood(casino(), file, time="t").sum() == pytest.approx(-2.0356890453)


def test_an_empty_line_in_a_lone_column_is_a_blank(tmp_path):
    (file := tmp_path / "t.csv").write_text("y\n0\n\n\n2\n")
    assert ss.log_likelihood(casino(), file).sum() == pytest.approx(-2.0356890453)
