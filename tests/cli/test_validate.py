import json
import shlex
from pathlib import Path

import pytest

import sepset as ss
from sepset.cli.main import run
from tests.oracle import shared

MODEL = ss.BayesianNetwork("y -> a, b")


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ["no,off,0", "yes,on,1", "no,off,1", "yes,on,", "no,on,0", "yes,on,1", "no,off,0"] * 6
    Path("t.csv").write_text(
        "y,a,b,ward\n" + "".join(f"{r},w{i % 4}\n" for i, r in enumerate(rows))
    )
    Path("odd.csv").write_text("y,a,b,ward\nno,off,0,w1\nyes,off,1,w2\n")


def measures(command, capsys):
    assert run(["validate", *shlex.split(command), "--json"]) == 0
    return json.loads(capsys.readouterr().out)["measures"]


@pytest.mark.parametrize(
    ("command", "model", "options"),
    [
        ("'y -> *' t.csv --group ward --folds 2", MODEL, {"groups": "ward", "folds": 2}),
        ("'y -> a, b' t.csv --test 0.3 --seed 2", MODEL, {"test": 0.3, "seed": 2}),
        ("'y -> a, b' t.csv --test odd.csv --prior 3", MODEL, {"test": "odd.csv", "prior": 3}),
        ("m.toml t.csv --folds 2", MODEL, {"folds": 2, "prior": 2}),
        (
            "t.csv --ignore b --method tree --forbid 'a -> y' --folds 2",
            "learn",
            {"ignore": "b", "method": "tree", "forbid": "a -> y", "folds": 2},
        ),
        ("l.toml t.csv --max-parents 0", "learn", {"ignore": "b", "max_parents": 0}),
    ],
)
def test_the_command_equals_the_function(command, model, options, capsys):
    ss.write(ss.fit(MODEL, "t.csv", prior=2), "m.toml")
    ss.write(ss.learn("t.csv", ignore="b"), "l.toml")
    figures = ss.validate(model, "t.csv", "y", **options).figures
    assert measures(f"{command} -t Y", capsys) == {m: f._asdict() for m, f in figures.items()}


def test_a_model_as_it_stands(capsys):
    ss.write(ss.fit(MODEL, "t.csv", prior=0), "m.toml")
    found = measures("m.toml odd.csv --no-refit -t y", capsys)
    assert found["log_likelihood"]["held_out"] == "-inf"
    assert (found["accuracy"]["held_out"], found["accuracy"]["training"]) == (0.5, None)
    assert run(["validate", "m.toml", "t.csv", "--no-refit"]) == 0
    printed = capsys.readouterr()
    assert "as it stands, on 42 rows" in printed.out
    assert "Note: The model was not refitted" in printed.err
    assert "refitted" not in printed.out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("'y -> a'", "Give the table after the model"),
        ("y a t.csv", "not 3 arguments"),
        ("t.csv odd.csv", "t.csv"),
        ("none.csv", "none.csv"),
        ("t.csv -t z", "no column 'z'"),
        ("t.csv --folds 1", "2 or more"),
        ("t.csv --folds 3 --test 0.2", "not both"),
        ("t.csv --test 20", "between 0 and 1"),
        ("t.csv --group w", "no column 'w'"),
        ("t.csv --no-refit", "--no-refit needs a model"),
        ("t.csv --tie a,b", "--tie needs a model"),
        ("'h -> a' t.csv --hidden h=auto", "needs a number of states"),
        ("'y -> a' t.csv --max-parents 1", "--max-parents is for learning the arcs"),
        ("'y -> a' t.csv --no-refit", "no table for"),
    ],
)
def test_mistakes(command, message, capsys):
    assert run(["validate", *shlex.split(command)]) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out


@pytest.mark.parametrize(
    ("file", "target", "least"), [("votes.csv", "Class", 0.92), ("titanic.csv", "survived", 0.76)]
)
def test_real_tables_unaided(file, target, least, capsys):
    found = measures(f"{shared(f'tables/{file}')} -t {target} --folds 3", capsys)
    assert found["accuracy"]["held_out"] > least
    assert found["log_likelihood"]["gain"] > 0.2


def test_options_that_would_keep_learned_arcs_are_refused(capsys):
    ss.write(ss.learn("t.csv"), "l.toml")
    assert run(["validate", "l.toml", "t.csv", "--fresh"]) != 0
    assert "each fold must learn its own" in capsys.readouterr().err


def test_a_test_file_is_read_like_the_data(capsys):
    Path("bare.csv").write_text("no,no\nyes,no\nyes,yes\nno,yes\n")
    Path("new.csv").write_text("yes,no\nno,no\n")
    assert run(["validate", "bare.csv", "--test", "new.csv"]) == 0
    assert "fitted to 4 rows, tested on 2 rows" in capsys.readouterr().out
