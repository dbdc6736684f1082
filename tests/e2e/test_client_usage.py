"""The command line, the help and the manual. No daemon is needed."""
import re
import shlex
import socket
import subprocess

import pytest
from client_support import Stream, ctl, environment, listed_commands
from harness import PATIENCE, ROOT, program

MANUAL = ROOT / "man" / "supervisectl.1"


def test_version():
    assert re.fullmatch(r"supervisectl \d+\.\d+\.\d+\n", ctl("--version").stdout)


def test_every_command_has_help_with_examples_that_parse(scratch):
    env = environment(SUPERVISED_SOCKET=str(scratch / "none"), SUPERVISED_SSH="false",
                      SUPERVISED_NAME="me")
    for command in listed_commands():
        text = ctl(command, "--help").stdout
        assert text.startswith(f"Usage: supervisectl {command}")
        assert text == ctl("help", command).stdout
        examples = re.findall(r"^  supervisectl ([^<>\n]*)", text, re.M)
        assert examples, command
        if command not in ("top", "import"):
            for example in examples:
                assert ctl(*shlex.split(example), env=env).returncode in (0, 4), example


def test_the_manual_has_every_command_and_option():
    manual = MANUAL.read_text()
    help_texts = [ctl("--help").stdout]
    for command in listed_commands():
        assert re.search(rf"^\.(It )?Ic {command}( |$)", manual, re.M), command
        help_texts.append(ctl("help", command).stdout)
    options = set(re.findall(r"^  (?:-\w,|   ) -(-[a-z-]+)", "".join(help_texts), re.M))
    assert {"-json", "-lines", "-rolling"} <= options
    for option in options:
        assert re.search(rf"Fl (\w , )?{option}\b", manual), option


def test_the_manual_is_clean_mdoc():
    lint = subprocess.run([program("mandoc"), "-Tlint", "-Wwarning", MANUAL],
                          capture_output=True, text=True)
    assert lint.stdout + lint.stderr == ""


@pytest.mark.parametrize("line, cause", [
    ("", "COMMAND is missing"),
    ("statsu", "did you mean `status`?"),
    ("tail web", "did you mean `logs`?"),
    ("help statsu", "did you mean `status`?"),
    ("restart --roling web", "did you mean --rolling?"),
    ("status -x", "unknown option -x"),
    ("status --json=yes", "--json takes no value"),
    ("status --epoch 3", "`status` does not take --epoch"),
    ("status a b", "too many arguments"),
    ("status ''", "bad NAME: it is empty"),
    ("-s '' status", "bad --socket"),
    ("stop", "NAME is missing"),
    ("scale web", "COUNT is missing"),
    ("scale web many", "bad COUNT"),
    ("signal HUP web", "bad SIGNAL"),
    ("logs -n", "--lines needs a value"),
    ("logs -n -1", "bad --lines"),
    ("await job --timeout soon", "bad --timeout"),
    ("publish job done", "`done` is not one of"),
    ("shutdown --action sleep", "poweroff reboot halt"),
    ("start-child job sleep 5", "put -- before the program"),
    ("start-child job --user -- sleep 5", "--user needs a value"),
    ("start-child job --command a -- b", "not both"),
    ("start-child job -- echo \udcff", "not UTF-8"),
    ("-H web1 import Procfile", "`import` does not take --host"),
    ("-H web1 -H web2 top", "one host at a time"),
    ("metrics --json", "`metrics` does not take --json"),
    ("proxy --socket-hex 2f7", "pairs of hex digits"),
])
def test_a_wrong_line_exits_2_with_its_cause(line, cause):
    result = ctl(*shlex.split(line))
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_a_wrong_word_is_not_echoed_to_the_terminal_raw():
    assert "\\x1b[2J" in ctl("\x1b[2J").stderr


def test_with_no_daemon_it_names_the_socket_and_exits_4(scratch):
    flag, variable = str(scratch / "flag"), str(scratch / "variable")
    env = environment(SUPERVISED_SOCKET=variable)
    for args, tried in ((["status"], variable), (["status", "-s", flag], flag),
                        (["events"], variable), (["proxy"], variable)):
        result = ctl(*args, env=env)
        assert (result.returncode, result.stdout) == (4, "")
        assert f"no daemon at {tried}" in result.stderr


@pytest.mark.parametrize("reply, code, cause", [
    (b"", 4, "closed the connection"),
    (b"HTTP/1.1 400 Bad Request\n", 4, "not JSON-RPC"),
    (b'{"jsonrpc":"2.0","id":1,"result":{"nod', 4, ""),
    (b'{"jsonrpc":"2.0","id":null,"error":{"code":5102,"message":"too many"}}\n', 1, "too many"),
])
def test_a_broken_answer_is_an_error(scratch, reply, code, cause):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(scratch / "s"))
        server.listen()
        server.settimeout(PATIENCE)
        with Stream("-s", scratch / "s", "status") as client:
            with server.accept()[0] as connection:
                connection.recv(4096)
                connection.sendall(reply)
            assert (client.wait(), client.rest()) == (code, "")
            assert cause in client.process.stderr.read()


def test_output_that_cannot_be_written_is_an_error():
    with open("/dev/full", "w") as full:
        result = ctl("--help", capture_output=False, stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1 and "No space left" in result.stderr
