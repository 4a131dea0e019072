import io
import json
import shlex

import numpy as np
import polars as pl
import pytest

import sepset as ss
from sepset.cli.main import run
from tests.sequences.models import casino

KEYS = {"sequence": "sequence", "time": "time"}


@pytest.fixture
def sepset(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ss.write(casino(), "casino.toml")
    table = ss.sample(casino(), 30, sequences=5, seed=0).drop("x")
    table.sample(fraction=0.9, shuffle=True, seed=0).write_csv("rolls.csv")

    def call(command, status=0):
        assert run(shlex.split(command)) == status
        return capsys.readouterr()[bool(status)]

    return call


@pytest.mark.parametrize("verb", ["filter", "smooth", "predict", "forecast", "decode"])
def test_commands_equal_the_functions(sepset, verb):
    option = "--over" if verb == "decode" else "--target"
    text = sepset(f"{verb} casino.toml rolls.csv {option} x --sequence sequence --time time")
    found = pl.read_csv(io.StringIO(text))
    expected = getattr(ss, verb)(casino(), "rolls.csv", "x", **KEYS)
    assert found.columns[0] == "sequence"
    np.testing.assert_allclose(found[expected.columns[-1]], expected[:, -1])
    assert "the future" in " ".join(sepset(f"{verb} --help").split())


def test_fit_and_then_the_other_commands(sepset):
    sepset(
        "fit 'x[t-1] -> x -> *' rolls.csv --hidden x=2 --sequence sequence --time time --restarts "
        "2 -o m.toml"
    )
    expected = ss.fit(ss.hmm(2), "rolls.csv", restarts=2, **KEYS)
    assert ss.read("m.toml") == expected
    found = json.loads(sepset("filter m.toml rolls.csv -t x --json"))
    assert [row["x=1"] for row in found] == ss.filter(expected, "rolls.csv", "x", **KEYS)[
        "x=1"
    ].to_list()
    assert "ess" in sepset("filter m.toml rolls.csv -t x --method particles:50")
    assert "in 10 sequences" in sepset("update m.toml rolls.csv")
    assert "wear[t-1]" in sepset("fit --help")
    assert "x[t-1]" in sepset("inspect m.toml --tables")
    assert list(json.loads(sepset("inspect m.toml --json"))["variables"]) == ["x", "y"]
    assert len(sepset("sample m.toml -n 4 --sequences 3").splitlines()) == 13
    sepset("convert m.toml three.json --unroll 3")
    assert ss.read("three.json") == expected.unroll(3)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("query casino.toml x", "unroll"),
        ("graph moral casino.toml", "unroll"),
        ("fit y rolls.csv --sequence sequence", "x[t-1] -> x"),
        ("filter casino.toml rolls.csv -t x --time time", "--sequence"),
        ("filter casino.toml rolls.csv -t x --method best", "particles:COUNT"),
    ],
)
def test_mistakes(sepset, command, message):
    assert message in sepset(command, 2)
