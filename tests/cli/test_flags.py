"""Flag files: as people save them, as we ship them, and as runs leave them."""

import json
import re
from pathlib import Path

import pytest

from jgnnmi import InputError
from jgnnmi.cli.commands import COMMANDS
from jgnnmi.cli.flags import parse_flags
from jgnnmi.cli.main import main
from jgnnmi.results.run_lock import flag_lines

ROOT = Path(__file__).parents[2]
CONFIGS = sorted(ROOT.glob("configs/*.flags"))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff--demo_nodes=70\r\n--json\r\n",
        "# a comment\n\n  --demo_nodes=70  \n--json=true",
        "\ufeff# a comment\n  # another\n--demo_nodes='70'\n--json",
        "--demo_nodes 70\n--json",
        "--demo_nodes = 70\n--json",
    ],
)
def test_flag_files_as_people_save_them(text, capsys):
    Path("my.flags").write_bytes(text.encode())
    assert main(["describe", "--demo_nodes=60", "--flagfile=my.flags"]) == 0
    assert json.loads(capsys.readouterr().out)["nodes"] == 70


@pytest.mark.parametrize("file", CONFIGS, ids=lambda file: file.name)
def test_each_shipped_flag_file_is_valid_for_its_command(file):
    command = COMMANDS[re.match(r"# For `(\w+)`", file.read_text())[1]]
    given = parse_flags([f"--flagfile={file}"], command.groups)
    assert any(group(**fields) != group() for group, fields in given.items())


@pytest.mark.parametrize(
    "value",
    [
        '"quoted"',
        "'quoted'",
        "trailing ",
        " leading",
        "a\n--seed=1",
        '$"x"',
        "C:\\new",
        "\udcff",
        "",
    ],
    ids=ascii,
)
def test_a_flag_file_gives_back_the_values_that_were_written(value):
    Path("run.flags").write_bytes(flag_lines({"out": value}).encode())
    given = parse_flags(["--flagfile=run.flags"], COMMANDS["study"].groups)
    assert [fields for fields in given.values() if fields] == [{"out": value}]


def test_quotes_on_the_command_line_are_kept():
    given = parse_flags(['--out="a" '], COMMANDS["study"].groups)
    assert [fields for fields in given.values() if fields] == [{"out": '"a" '}]


def test_a_flag_file_that_is_not_text_is_the_users_mistake(capsys):
    Path("my.flags").write_text("--json", "utf-16")
    assert main(["describe", "--flagfile=my.flags"]) == 2
    assert "cannot read the flags" in capsys.readouterr().err


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("tests/stored/*/run.flags")), ids=lambda file: file.parent.name
)
def test_a_stored_runs_flags_are_read_with_the_remedy_that_the_error_names(file):
    command = json.loads(file.with_name("manifest.json").read_text())["command"]
    arguments, groups = [f"--flagfile={file}"], COMMANDS[command].groups
    with pytest.raises(InputError, match=r"no flag --backend.*delete that line") as caught:
        parse_flags(arguments, groups)
    given = parse_flags([*arguments, str(caught.value).split()[-1]], groups)
    assert any(group(**fields) != group() for group, fields in given.items())
