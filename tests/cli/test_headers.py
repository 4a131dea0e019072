import json
import shlex
from inspect import signature
from pathlib import Path

import sepset as ss
from sepset.cli import asking, fitting, learning, rows, sequences, validating
from sepset.cli.main import run


def test_every_command_that_reads_a_table_can_be_told_about_its_header():
    for module in (asking, fitting, learning, rows, sequences, validating):
        for command in vars(module).values():
            if getattr(command, "__module__", None) == module.__name__ and callable(command):
                names = signature(command).parameters
                assert ("encoding" in names) == ("header" in names), command


def test_a_doubtful_first_row(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text("yes,no\nyes,yes\nno,no\nno,yes\n")
    Path("one.csv").write_text("yes,no\n")

    def printed(command):
        assert run(shlex.split(command)) == 0
        return capsys.readouterr().out

    assert run(["fit", "h -> *", "t.csv", "--hidden", "h=1"]) != 0
    assert "--header or --no-header" in capsys.readouterr().err
    printed("fit 'h -> *' t.csv --hidden h=1 --header -o named.toml")
    assert ss.read("named.toml").report.rows == 3
    printed("learn t.csv --no-header -o m.toml")
    assert len(json.loads(printed("predict m.toml one.csv -t V2 --json"))) == 1
    assert len(json.loads(printed("predict m.toml t.csv -t V2 --json"))) == 4
    assert run(["predict", "m.toml", "t.csv", "-t", "V2", "--header"]) != 0
    assert json.loads(printed("update m.toml one.csv --no-header --json"))["rows"] == 5
