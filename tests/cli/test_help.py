import re

import pytest

from jgnnmi.cli.commands import COMMANDS
from jgnnmi.cli.flags import fields_by_flag
from jgnnmi.cli.main import main


@pytest.fixture
def printed_by(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")

    def run(*arguments):
        assert main(arguments) == 0
        return capsys.readouterr().out

    return run


def listed_flags(text):
    return re.findall(r"(?m)^  --(\w+)", text)


def test_without_a_command_the_commands_are_listed(printed_by):
    assert re.findall(r"(?m)^  (\w+) ", printed_by()) == list(COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_on_a_screen_and_helpfull_has_every_flag(command, printed_by):
    short, full = printed_by(command, "--help"), printed_by(command, "--helpfull")
    assert 0 < len(listed_flags(short)) <= 12
    assert len(short.splitlines()) <= 35
    assert "--flagfile" in short
    assert ("--helpfull" in short) == (short != full)
    assert sorted(listed_flags(full)) == sorted(fields_by_flag(COMMANDS[command].groups))


def test_flags_stand_under_their_topic_with_their_default(printed_by):
    text = printed_by("study", "--helpfull")
    assert re.search(r"Differential privacy: *\n  --epsilons", text)
    assert re.search(r"Demo graph: *\n  --demo_nodes .*\(default: 1500\)", text)
