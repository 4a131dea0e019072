import json
import math
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import sepset as ss
from sepset.cli.main import run
from tests.oracle import close, same_tables


@pytest.fixture
def sepset(tmp_path, monkeypatch, capsys, late, movies):
    """Run a command beside a few files, and return what it prints."""
    monkeypatch.chdir(tmp_path)
    ss.write(late, "late.toml")
    ss.sample(late, 60, seed=0).with_row_index("id").write_csv("late.csv")
    ss.sample(movies, 60, seed=0).drop("genre").write_csv("ratings.csv")

    def command(*arguments, status=0):
        assert run(arguments) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return command


def test_fit_is_the_library_call(sepset):
    options = ["--hidden", "genre=2", "--tie", "r1,r2", "--prior", "bde:2", "--json"]
    report = json.loads(sepset("fit", "genre -> r1, r2", "ratings.csv", *options, "-o", "m.toml"))
    model = ss.BayesianNetwork("genre -> r1, r2", {"genre": 2}, tie={"r1": ["r1", "r2"]})
    expected = ss.fit(model, "ratings.csv", ss.BDe(2))
    assert ss.read("m.toml") == expected
    assert report["log_likelihood"] == expected.report.log_likelihood


def test_fit_then_update(sepset):
    assert "Rain=yes" in sepset("fit", "Late -> *", "late.csv", "--ignore", "id")
    sepset("fit", "late.toml", "late.csv", "--prior", "none", "-o", "m.json")
    assert "120" in sepset("update", "m.json", "late.csv", "-o", "m.json")
    same_tables(ss.read("m.json"), ss.fit(ss.read("late.toml"), "late.csv", 0))


def test_query(sepset):
    answer = json.loads(sepset("query", "late.toml", "--given", "Rain=yes", "--json"))
    assert (answer["exact"], list(answer["marginals"])) == (True, ["Late", "Carrier", "Rain"])
    close(answer["marginals"]["Late"]["yes"], 0.5909090909)
    line = sepset("query", "late.toml", "late", "-g", "rain=YES,Carrier=van").splitlines()[2]
    assert line.split()[:2] == ["yes", "0.7429"] and "█" * 17 in line
    assert "yes, van   0.2000" in sepset("query", "late.toml", "Late", "Carrier", "--joint")
    assert "0.2500" in sepset("query", "late.toml", "Late", "--do", "Rain=yes")


def test_a_state_may_hold_the_signs_of_the_syntax(sepset):
    states = {"age": ["<20", ">=65", "a,b=c", "x|y"]}
    ss.write(ss.BayesianNetwork("age", states, {"age": [0.25] * 4}), "m.toml")
    for state in states["age"]:
        answer = json.loads(sepset("query", "m.toml", "--given", f"age={state}", "--json"))
        assert answer["marginals"]["age"][state] == 1


def test_predict_and_sample(sepset, late):
    sepset("predict", "late.toml", "late.csv", "--target", "Late", "--keep", "id", "-o", "out.csv")
    expected = ss.predict(late, "late.csv", "Late")
    assert ss.read_table("out.csv").rows() == expected.with_row_index().rows()
    drawn = sepset("sample", "late.toml", "-n", "5", "--seed", "3")
    assert drawn == ss.sample(late, 5, seed=3).write_csv()


def test_inspect_and_convert(sepset, late):
    sepset("convert", "late.toml", "late.bif")
    assert ss.read("late.bif") == late
    assert "3 variables and 2 arcs" in sepset("inspect", "late.bif")
    assert json.loads(sepset("inspect", "late.bif", "Late", "--json"))["cpds"]["Late"] == [
        0.75,
        0.25,
    ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("query absent.toml", "Cannot read absent.toml"),
        ("query late.toml Lat", "Did you mean 'Late'"),
        ("query late.toml --given Rain", "VARIABLE=STATE"),
        ("query late.toml --given Rain=maybe", "no state 'maybe'"),
        ("fit Late->Snow late.csv", "--hidden Snow=2"),
        ("fit Late->id late.csv", "identifiers"),
        ("fit late.toml late.csv --prior much", "--prior takes"),
        ("fit late.toml late.csv -o nowhere/m.toml", "folder is missing"),
        ("predict late.toml late.csv -t Late -o late.csv", "destroy the input"),
        ("convert late.toml late.docx", "does not tell a model format"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(sepset, command, message):
    [line] = sepset(*command.split(), status=2).splitlines()
    assert message in line


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_stops_long_work_and_leaves_no_file(sepset):
    before = set(Path().iterdir())
    fit = "fit g->r1,r2 ratings.csv --hidden g=2 --tol 0 --max-iter 100000000 -o m.toml"
    with subprocess.Popen(
        [sys.executable, "-m", "sepset", *fit.split()], stderr=subprocess.PIPE
    ) as process:
        assert any(b"EM iteration" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[1].endswith(b"Stopped.\n")
    assert process.returncode == 130
    assert set(Path().iterdir()) == before


def test_most_likely_and_decode(sepset):
    document = json.loads(sepset("most-likely", "late.toml", "-g", "Rain=yes", "-k", "2", "--json"))
    best, second = document["assignments"]
    assert best["states"] == {"Late": "yes", "Carrier": "van", "Rain": "yes"}
    close([best["probability"], second["probability"]], [0.13 / 0.275, 0.0675 / 0.275])
    assert "probability  0.7500" in sepset("most-likely", "late.toml", "Late")
    Path("few.csv").write_text("id,Rain\n7,yes\n8,no\n")
    rows = json.loads(sepset("decode", "late.toml", "few.csv", "-k", "2", "--keep", "id", "--json"))
    assert [(int(row["id"]), row["Late"]) for row in rows] == [
        (7, "yes"),
        (7, "no"),
        (8, "no"),
        (8, "no"),
    ]


def test_uai_tasks_from_files_to_files(sepset):
    Path("m.uai").write_text("MARKOV 2  2 2  1  2 0 1  4  3 1 2 5")
    Path("m.evid").write_text("1 1 1")
    model = ss.read("m.uai")
    for command, task in ("query", "PR"), ("query", "MAR"), ("most-likely", "MAP"):
        sepset(command, "m.uai", "--evidence", "m.evid", "-o", f"m.{task}")
    close(math.exp(ss.read_result("m.PR", model)), 6)
    close(list(ss.read_result("m.MAR", model)["0"].values()), [1 / 6, 5 / 6])
    assert ss.read_result("m.MAP", model) == {"0": 1, "1": 1}
    close(json.loads(sepset("query", "m.uai", "--json"))["log_partition"], math.log(11))
    assert "disagree" in sepset("query", "m.uai", "--evidence", "m.evid", "-g", "1=0", status=2)
    assert ".MAR or .PR" in sepset("query", "m.uai", "-o", "m.txt", status=2)


def test_inspect_shows_the_plan_and_limits_are_options(sepset):
    ss.write(ss.ising_grid((6, 6), 0.3), "grid.json")
    found = json.loads(sepset("inspect", "grid.json", "--order", "sweep", "--json"))["plan"]
    assert found["width"] == max(map(len, found["cliques"])) - 1 == 6
    assert "expected time" in sepset("inspect", "late.toml", "--given", "Rain=no", "--cliques")
    assert "--seconds" in sepset("query", "grid.json", "--seconds", "1e-9", status=2)


def test_uncertain_evidence_and_a_random_intervention(sepset):
    def late(*options):
        document = json.loads(sepset("query", "late.toml", "Late", *options, "--json"))
        return document["marginals"]["Late"]["yes"]

    close(late("-g", "Late=likelihood:1:3"), 0.5)
    close(late("-g", "Late=marginal:0.1:0.9,Rain=no"), 0.9)
    close(late("--do", "Late=marginal:0.5:0.5", "-g", "Carrier=van"), 2 / 3)
    assert "for each of" in sepset("query", "late.toml", "-g", "Late=likelihood:1:x", status=2)


def test_information_max_marginals_and_conversion(sepset, late):
    close(float(sepset("information", "late.toml")), ss.entropy(late))
    close(float(sepset("information", "late.toml", "Late")), 0.5623351446)
    close(float(sepset("information", "late.toml", "Carrier", "Rain", "--knowing", "Late")), 0)
    scores = json.loads(sepset("most-likely", "late.toml", "--max-marginals", "--json"))
    close(math.exp(scores["max_marginals"]["Late"]["yes"]), 0.13)
    assert "-inf" in sepset("most-likely", "late.toml", "--max-marginals", "-g", "Rain=no")
    sepset("convert", "late.toml", "m.json", "--to", "markov")
    sepset("convert", "m.json", "b.json", "--to", "bayesian")
    assert [type(ss.read(f)) for f in ("m.json", "b.json")] == [
        ss.MarkovNetwork,
        ss.BayesianNetwork,
    ]
    close(float(sepset("information", "late.toml", "--against", "b.json")), 0)


def test_reading_a_graph(sepset):
    arcs = "a, b -> c -> d"
    answer = json.loads(sepset("graph", "separated", arcs, "a", "b", "-g", "d", "--json"))
    assert (answer["separated"], answer["trail"]["variables"]) == (False, ["a", "c", "b"])
    assert sepset("graph", "blanket", arcs, "a").split() == ["b", "c"]
    assert "a is independent of b" in sepset("graph", "independencies", arcs)
    assert "a -- b" in sepset("graph", "moral", arcs)
    assert "Late -- Rain" in sepset("graph", "cpdag", "late.toml")
    assert sepset("graph", "equivalent", "a -> b", "b -> a") == "equivalent\n"
    assert sepset("graph", "triangulate", arcs, "--order", "c,a,b,d").startswith("width 3")
    assert "no variable 'e'" in sepset("graph", "blanket", arcs, "e", status=2)
