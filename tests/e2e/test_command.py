"""`supervised -- COMMAND`, and the daemon on a terminal."""
import fcntl
import os
import signal
import subprocess
import sys
import termios

import pytest
from harness import PATIENCE, SUPERVISED, alive, descendants, program, until
from screen import Screen

# Writes down each signal that it gets.
LISTENER = """
import signal, sys
numbers = signal.valid_signals()
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print("up", flush=True)
while (number := signal.sigwait(numbers)) != signal.SIGALRM:
    print("got", int(number), flush=True)
sys.exit(9)
"""
IDLE = "echo >&3; while :; do sleep 0.05; done\nready = fd 3\ndirectory = @DIR@\n"


def run(scratch, *command, **options):
    argv = [SUPERVISED, "-s", scratch / "control.sock", "--", *command]
    return subprocess.run(argv, capture_output=True, timeout=PATIENCE, **options)


@pytest.mark.parametrize(
    "script, code",
    [("exit 0", 0), ("exit 7", 7), ("exit 255", 255), ("kill $$", 143), ("kill -9 $$", 137)],
)
def test_the_exit_code_is_the_commands(scratch, script, code):
    assert run(scratch, "sh", "-c", script).returncode == code


def test_a_command_that_cannot_run_exits_as_in_a_shell(scratch):
    missing = run(scratch, "no-such-program")
    assert missing.returncode == 127 and b"no-such-program" in missing.stderr
    (scratch / "data").touch()
    assert run(scratch, scratch / "data").returncode == 126


def test_stdio_is_untouched_and_the_daemon_adds_no_word(scratch):
    data = bytes(range(256)) * 1000
    result = run(scratch, "sh", "-c", "cat; printf oops >&2; exit 3", input=data)
    assert (result.returncode, result.stderr) == (3, b"oops") and result.stdout == data


def test_arguments_arrive_as_given(scratch):
    words = ["$HOME", "a b", "", ";", "--check", "--", "'"]
    assert run(scratch, "printf", "%s\n", *words).stdout.decode().split("\n")[:-1] == words


def test_a_command_runs_while_another_daemon_has_the_default_socket():
    argv = [SUPERVISED, "--", SUPERVISED, "--", "sh", "-c", "exit 5"]
    assert subprocess.run(argv, timeout=PATIENCE).returncode == 5


def test_signals_are_forwarded_and_do_nothing_else(daemon):
    daemon.start("[child a]\ncommand = sleep 1000\n", "--", sys.executable, "-c", LISTENER)
    daemon.wait_text("stdout", "up\n")
    names = "TERM INT INT QUIT HUP USR1 USR2 WINCH TSTP CONT PWR RTMIN RTMAX".split()
    expected = "up\n"
    for number in (getattr(signal, "SIG" + name) for name in names):
        daemon.process.send_signal(number)
        expected += f"got {number:d}\n"
        daemon.wait_text("stdout", expected)
    assert daemon.row("a")["state"] == "running"
    daemon.process.send_signal(signal.SIGALRM)
    assert daemon.wait() == 9


def test_the_tree_starts_before_the_command_and_stops_after_it(daemon):
    text = "[child db]\nshell = trap 'echo down >>order; exit' TERM; echo up >>order; " + IDLE
    assert daemon.launch(text, "--", "sh", "-c", f"echo main >>{daemon.dir}/order").wait() == 0
    assert daemon.text("order").split() == ["up", "main", "down"]


def test_a_bare_double_dash_after_a_file_runs_the_tree_alone(daemon):
    assert list(daemon.start("[child a]\ncommand = sleep 1000\n", "--").rows()) == ["/", "a"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_before_the_command_has_run_exits_128_plus_n(daemon, number):
    text = "[child db]\ncommand = sleep 1000\nready = notify\n"
    daemon.start(text, "--", "touch", daemon.dir / "ran").event("child-started", "db")
    daemon.process.send_signal(number)
    assert daemon.wait() == 128 + number and not (daemon.dir / "ran").exists()


def test_a_signal_after_the_command_has_ended_keeps_its_code(daemon):
    text = "[child db]\nshell = trap '' TERM; echo >&3; exec sleep 1000\nready = fd 3\n"
    pid = daemon.start(text, "--", "sh", "-c", "exit 7").reach("db", "stopping")["pid"]
    daemon.process.terminate()
    daemon.wait_text("stderr", "SIGTERM")
    os.kill(pid, signal.SIGKILL)
    assert daemon.wait() == 7


def test_a_signal_while_the_commands_leftovers_end_keeps_its_code(daemon):
    script = f"trap '' TERM; sleep 1000 & echo $! >{daemon.dir}/left; exit 7"
    daemon.start("", "--", "sh", "-c", script).reach("main", "stopping")
    daemon.process.terminate()
    daemon.wait_text("stderr", "SIGTERM")
    os.kill(int(daemon.text("left")), signal.SIGKILL)
    assert daemon.wait() == 7


def test_what_the_command_leaves_behind_is_ended(scratch):
    script = "(setsid sh -c 'echo $$; exec sleep 1000 >&- 2>&-' &) | cat"
    result = run(scratch, "sh", "-c", script)
    assert result.returncode == 0 and not alive(int(result.stdout))


class Terminal(Screen):
    """A program in a session of its own on a pty, as in a terminal window."""

    def __init__(self, argv):
        master, slave = os.openpty()
        super().__init__(master)
        self.process = subprocess.Popen(
            argv,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env={**os.environ, "PS1": "", "TERM": "dumb", "HISTFILE": ""},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)

    def close(self):
        if self.process.poll() is None:
            for pid in filter(alive, descendants(self.process.pid)):
                os.kill(pid, signal.SIGKILL)
            self.process.kill()
        self.process.wait()
        os.close(self.fd)


@pytest.fixture
def terminal(request):
    def make(*argv):
        made = Terminal(argv)
        request.addfinalizer(made.close)
        return made

    return make


def test_an_interactive_shell_has_job_control(daemon, terminal):
    screen = terminal(SUPERVISED, "-s", daemon.socket, "--", program("bash"), "--norc", "-i")
    screen.type("sh -c 'echo job$((1+1)); exec cat'\n")
    assert "no job control" not in screen.expect("job2")
    screen.type("\x1a")
    screen.expect("Stopped")
    screen.type("kill -9 %1; echo shell$((2+2))\n")
    screen.expect("shell4")
    screen.type("exit 6\nexit 6\n")
    assert screen.process.wait(PATIENCE) == 6


def test_ctrl_c_reaches_the_command_once(daemon, terminal):
    screen = terminal(SUPERVISED, "-s", daemon.socket, "--", sys.executable, "-c", LISTENER)
    screen.expect("up")
    screen.type("\x03")
    screen.expect("got 2\n")
    screen.process.send_signal(signal.SIGUSR2)
    assert "got 2" not in screen.expect("got 12")


def test_the_terminal_returns_to_the_calling_script(daemon, terminal):
    script = f'{SUPERVISED} -s {daemon.socket} -- sh -c "read a"; read b; echo "read:$b"'
    screen = terminal("sh", "-c", script)
    screen.type("one\ntwo\n")
    screen.expect("read:two")


def test_ctrl_z_suspends_the_command_to_the_calling_shell(daemon, terminal):
    screen = terminal(program("bash"), "--norc", "-i")
    inner = "echo job$((1+1)); read a; exit $a"
    screen.type(f"{SUPERVISED} -s {daemon.socket} -- sh -c '{inner}'\n")
    screen.expect("job2")
    screen.type("\x1a")
    screen.expect("Stopped")
    screen.type("fg; echo code:$?\n")
    screen.expect("exit $a")  # the end of the notice
    screen.expect("exit $a")  # what fg resumes
    screen.type("8\n")
    screen.expect("code:8")


def test_ctrl_z_suspends_a_command_whose_stdin_is_not_the_terminal(daemon, terminal):
    screen = terminal(program("bash"), "--norc", "-i")
    os.mkfifo(daemon.dir / "code")
    inner = "echo job$((1+1)); read a; exit $a"
    screen.type(f"{SUPERVISED} -s {daemon.socket} -- sh -c '{inner}' <>{daemon.dir}/code\n")
    screen.expect("job2")
    screen.type("\x1a")
    screen.expect("Stopped")
    screen.type(f"echo 8 >{daemon.dir}/code; fg; echo code:$?\n")
    screen.expect("code:8")


def test_a_command_in_a_pipeline_can_ask_for_a_password(daemon, terminal):
    inner = "read a; read b </dev/tty; echo got:$a:$b"
    script = f"echo piped | {SUPERVISED} -s {daemon.socket} -- sh -c '{inner}'; "
    screen = terminal("sh", "-c", script + "read c; echo then:$c")
    screen.type("one\ntwo\n")
    screen.expect("got:piped:one")
    screen.expect("then:two")


def test_ctrl_c_stops_a_tree_in_order_and_reaches_no_child(daemon, terminal):
    child = "[child {0}]\nshell = trap 'echo INT >>order' INT; trap 'echo {0} >>order; exit' TERM; "
    daemon.configure(child.format("a") + IDLE + child.format("b") + IDLE)
    screen = terminal(SUPERVISED, "-c", daemon.file, "-s", daemon.socket)
    until(lambda: daemon.ctl("health").returncode == 0, "the tree")
    screen.type("\x03")
    assert screen.process.wait(PATIENCE) == 0
    assert daemon.text("order").split() == ["b", "a"]
