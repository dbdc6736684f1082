"""Types at bash, zsh and fish on a terminal, with a stand-in that records the completed line."""
import os
import pty
import signal
import subprocess

import pytest
from client_support import ctl, environment, listed_commands, read_more
from harness import ROOT, SUPERVISECTL, program

SCRIPTS = ROOT / "supervisectl" / "completions"
ODD = "odd:$(touch&pwned)'x"
TREE = f"[group app]\n[child app/database]\ncommand = sleep 1000\n[child {ODD}]\ncommand = sleep 1000\n"

RECORDER = f"""#!/bin/sh
[ "$1" = complete ] && exec {SUPERVISECTL} "$@"
printf 'RAN<%s>\\n' "$*"
"""
SHELLS = {
    "bash": (["--norc", "--noprofile"], f"source {SCRIPTS}/supervisectl.bash"),
    "zsh": (["-f"], f"fpath=({SCRIPTS} $fpath); autoload compinit; compinit -uD"),
    "fish": (["--no-config"], f"source {SCRIPTS}/supervisectl.fish"),
}


class Shell:
    def __init__(self, name, folder, socket):
        args, setup = SHELLS[name]
        argv = [program(name), *args]
        (folder / "bin").mkdir()
        (folder / "bin" / "supervisectl").write_text(RECORDER)
        (folder / "bin" / "supervisectl").chmod(0o755)
        env = {"HOME": str(folder), "PATH": f"{folder}/bin:{os.environ['PATH']}", "TERM": "dumb",
               "LANG": "C.UTF-8", "SUPERVISED_SOCKET": str(socket)}
        self.fd, theirs = pty.openpty()
        self.process = subprocess.Popen(["setsid", "-c", *argv], env=env, cwd=folder,
                                        stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        self.run(f"{setup}; supervisectl ready")

    def run(self, keys):
        """The arguments that supervisectl gets after these keys and Enter."""
        os.write(self.fd, keys.encode() + b"\n")
        screen = b""
        while b">\r\n" not in screen.partition(b"RAN<")[2]:
            more = read_more(self.fd)
            assert more, screen
            screen += more
        return screen.partition(b"RAN<")[2].partition(b">\r\n")[0].decode()

    def close(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()
        os.close(self.fd)


@pytest.mark.parametrize("name", SHELLS)
def test_tab_completes(name, daemon, request):
    daemon.start(TREE)
    (daemon.dir / "Procfile.dev").touch()
    shell = Shell(name, daemon.dir, daemon.socket)
    request.addfinalizer(shell.close)
    for keys, line in [
        ("rest\t", "restart"),
        ("--json heal\t", "--json health"),
        ("restart --ro\t", "restart --rolling"),
        ("restart app/d\t", "restart app/database"),
        ("stop app app/d\t", "stop app app/database"),
        ("-s ~/control.sock logs -n 5 app/d\t", f"-s {daemon.socket} logs -n 5 app/database"),
        ("status od\t", f"status {ODD}"),
        ("status odd:\t", f"status {ODD}"),
        ("publish app com\t", "publish app completed"),
        ("signal app WI\t", "signal app WINCH"),
        ("shutdown --action po\t", "shutdown --action poweroff"),
        ("help observe-\t", "help observe-activity"),
        ("import Proc\t", "import Procfile.dev"),
        ("-s none status app/d\t", "-s none status app/d"),
    ]:
        assert shell.run(f"supervisectl {keys}") == line
    assert not (daemon.dir / "pwned").exists()


def offers(*words, **settings):
    result = ctl("complete", "--", *words, env=environment(**settings))
    return [line.split("\t")[0] for line in result.stdout.splitlines()]


def test_every_command_is_offered():
    assert offers("") == listed_commands()


def test_only_a_commands_own_options_are_offered():
    assert offers("await", "job", "--") == [
        "--epoch", "--timeout", "--socket", "--host", "--json", "--help", "--version"]


def test_completion_never_runs_ssh_or_the_command(daemon):
    daemon.start(TREE).reach("/")
    settings = {"SUPERVISED_SOCKET": str(daemon.socket),
                "SUPERVISED_SSH": f"touch {daemon.dir}/ran"}
    assert offers("-H", "one", "stop", "", **settings) == []
    assert offers("stop", "app", "app", **settings) == ["app", "app/database"]
    assert daemon.row("app")["state"] == "running" and not (daemon.dir / "ran").exists()
