"""Lines on their way to the console: whole, named, in order and all there."""
import json
import os
import pty
import random
import re
import signal
import socket
import subprocess
import tty
from pathlib import Path

import pytest
from harness import SUPERVISED, needs_root, program, until


def once(name, script, keys=""):
    """A child whose end is the daemon's."""
    return f"[child {name}]\nshell = {script}\nessential = yes\n{keys}\n"


def console(daemon, text):
    assert daemon.launch(text).wait() == 0
    return (daemon.dir / "stdout").read_bytes()


def channel(kind):
    """The ends for reading and for writing."""
    if kind == "pipe":
        return os.pipe()
    if kind == "socket":
        return tuple(end.detach() for end in socket.socketpair())
    master, slave = pty.openpty()
    tty.setraw(slave)
    return master, slave


def read_all(fd):
    data = bytearray()
    try:
        while block := os.read(fd, 1 << 16):
            data += block
    except OSError:  # how a terminal ends
        pass
    os.close(fd)
    return bytes(data)


def test_both_streams_are_named_and_last_words_need_no_newline(daemon):
    text = once("a", "echo out; echo err >&2; printf last")
    assert console(daemon, text) == b"a | out\na | err\na | last\n"


def test_stamped_puts_the_time_first(daemon):
    found = console(daemon, once("a", "echo hi", "log-format = stamped"))
    assert re.fullmatch(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z a \| hi\n", found)


def test_json_is_valid_and_inert_whatever_the_bytes(daemon):
    (daemon.dir / "in").write_bytes(b'\xff\x00"q"\n\r\x1b[2Kb | forged\xc2\x9b\n\xc3\xa9\n')
    found = console(daemon, once("a", "cat @DIR@/in >&2", "log-format = json\nstderr = console"))
    rows = [json.loads(line) for line in found.splitlines()]
    assert [row["text"] for row in rows] == ['\ufffd\ufffd"q"', "\r\x1b[2Kb | forged\x9b", "é"]
    assert {(row["name"], row["stream"]) for row in rows} == {("a", "stderr")}
    assert not re.search("[\r\x1b\x9b]", found.decode())


def test_raw_with_one_writer_is_exact(daemon):
    data = random.Random(1).randbytes(1 << 20) + b"x" * 300_000 + b"\n\n\xff"
    (daemon.dir / "in").write_bytes(data)
    console(daemon, once("a", "cat @DIR@/in", "stdout = @DIR@/out"))
    assert (daemon.dir / "out").read_bytes() == data


def test_a_prompt_shows_and_its_newline_adds_no_empty_line(daemon):
    os.mkfifo(daemon.dir / "go")
    daemon.start(once("a", "printf 'name? '; read x < @DIR@/go; echo; echo next"))
    daemon.wait_text("stdout", "a | name? \n")
    (daemon.dir / "go").write_text("\n")
    daemon.wait()
    assert daemon.text("stdout") == "a | name? \na | next\n"


def test_a_long_line_passes_in_pieces_that_cut_no_character(daemon):
    line = "€" * 100_000
    (daemon.dir / "in").write_text(f"{line}\n{'x' * 65536}\n", encoding="utf-8")
    *pieces, whole = console(daemon, once("a", "cat @DIR@/in")).splitlines()
    assert all(len(piece) <= 65536 + 4 for piece in pieces)
    assert "".join(piece.decode().removeprefix("a | ") for piece in pieces) == line
    assert whole == b"a | " + b"x" * 65536


def test_null_and_inherit_bypass_the_daemon(daemon):
    text = once("a", "echo out; echo err >&2", "stdout = null\nstderr = inherit")
    assert console(daemon, text) == b""
    assert "\nerr\n" in "\n" + daemon.text("stderr")


def test_a_runs_last_words_come_before_the_next_runs_first(daemon):
    daemon.start("[child a]\nshell = seq 20000; printf 'end '$SUPERVISED_EPOCH\nbackoff = none\n")
    for _ in range(5):
        daemon.event("child-restarted", "a")
    daemon.stop()
    runs = [[*map(str, range(1, 20001)), f"end {epoch}"] for epoch in range(1, 6)]
    assert daemon.text("stdout").startswith("".join(f"a | {x}\n" for run in runs for x in run))


def test_a_pipe_that_outlives_its_run_and_its_child_holds_nothing_up(daemon):
    os.mkfifo(daemon.dir / "go")
    (daemon.dir / "stray").write_text(f"echo up; read x < {daemon.dir}/go; echo late; exec sleep 600")
    daemon.start("[supervisor]\ncgroup = no\n[child keep]\ncommand = sleep 600\n")
    daemon.call("start-child", name="a", spec={"shell": f"setsid sh {daemon.dir}/stray & wait"})
    daemon.wait_text("stdout", "a | up\n")
    daemon.call("stop-child", name="a")
    (daemon.dir / "go").write_text("\n")
    daemon.wait_text("stdout", "a | late\n")
    assert daemon.stop() == 0


@pytest.mark.parametrize("kind", ["pipe", "socket", "pty"])
def test_lines_never_mix_where_stdout_and_stderr_are_one(daemon, kind):
    reader, writer = channel(kind)
    text = "[supervisor]\norder = parallel\n[child crash]\ncommand = false\nbackoff = none\n"
    text += "[group g]\norder = parallel\n"
    for name in "abc":
        text += f"[child g/{name}]\nshell = yes {name * 3000} | head -n 400\nready = exit\n"
    daemon.start(text, stdout=writer, stderr=writer)
    assert os.get_blocking(writer)
    os.close(writer)
    data, bars = bytearray(), 0
    while bars < 1200:
        data += (block := os.read(reader, 1 << 16))
        bars += block.count(b"|")
    daemon.process.terminate()
    lines = (data + read_all(reader)).decode().splitlines()
    own = [line for line in lines if line.startswith("supervised: ")]
    assert own and not any(" | " in line or "aaa" in line for line in own)
    assert sorted(line for line in lines if not line.startswith("supervised: ")) == [
        f"g/{name} | {name * 3000}" for name in "abc" for _ in range(400)
    ]


@pytest.mark.parametrize("kind", ["pipe", "socket", "pty"])
@pytest.mark.parametrize("path", ["/dev/stdout", "/proc/self/fd/1", "@DIR@/link"])
def test_dev_stdout_is_the_inherited_descriptor(daemon, kind, path):
    (daemon.dir / "link").symlink_to("/dev/stdout")
    reader, writer = channel(kind)
    daemon.launch(once("a", "seq 3", f"stdout = {path}\nlog-size = 2"), stdout=writer)
    os.close(writer)
    assert read_all(reader) == b"1\n2\n3\n"


def test_dev_stdout_is_not_rotated_when_it_is_a_file(daemon):
    assert console(daemon, once("a", "seq 3", "stdout = /dev/stdout\nlog-size = 2")) == b"1\n2\n3\n"


def stalls(pid):
    until(lambda: "pipe_write" in Path(f"/proc/{pid}/wchan").read_text(), "a blocked write")


@pytest.mark.parametrize("kind", ["pipe", "socket", "pty"])
def test_a_blocked_console_slows_its_child_alone_and_drops_nothing(daemon, kind):
    reader, writer = channel(kind)
    text = "[child a]\ncommand = seq 600000\nessential = yes\n"
    text += "[child b]\nshell = seq 600000; exec sleep 600\nstdout = @DIR@/b\n"
    daemon.start(text, stdout=writer, stderr=writer)
    os.close(writer)
    daemon.wait_text("b", "\n600000\n")
    daemon.call("restart", name="b")
    assert daemon.row("a")["state"] == "running"
    lines = [line for line in read_all(reader).splitlines() if line.startswith(b"a | ")]
    assert lines == [b"a | %d" % n for n in range(1, 600001)]
    assert daemon.wait() == 0


def test_the_daemon_exits_though_stdout_and_stderr_stay_blocked(daemon):
    ends = [*os.pipe(), *os.pipe()]
    text = "[child a]\ncommand = yes\n[child b]\ncommand = yes\nstdout = /dev/stderr\n"
    daemon.start(text, stdout=ends[1], stderr=ends[3])
    for name in "ab":
        stalls(daemon.reach(name)["pid"])
        daemon.call("restart", name=name)
    assert daemon.stop() == 0
    for end in ends:
        os.close(end)


def test_restarts_before_a_blocked_console_pile_nothing_up(daemon):
    reader, writer = os.pipe()
    daemon.start("[child a]\ncommand = seq 9999999\nlog-format = raw\n", stdout=writer)
    os.close(writer)
    for _ in range(100):
        stalls(daemon.reach("a")["pid"])
        daemon.call("restart", name="a")
    daemon.call("stop", name="a")
    daemon.process.terminate()
    data = read_all(reader)
    assert len(data) < 3 << 20 and re.fullmatch(rb"[\d\n]+", data)


def test_messages_to_a_blocked_stderr_are_bounded_and_counted(daemon):
    reader, writer = os.pipe()
    daemon.start("[child a]\ncommand = sleep 600\n", stderr=writer)
    os.close(writer)
    daemon.configure("[child a]\n" + "".join(f"{'k' * 100}{n} = 1\n" for n in range(500)))
    for _ in range(150):
        daemon.process.send_signal(signal.SIGHUP)
        daemon.call("status")
        daemon.call("status")
    daemon.process.terminate()
    data = read_all(reader)
    assert re.search(rb"supervised: \d+ of these messages were dropped", data)
    assert len(data) < 5 << 20


def test_a_reader_that_is_gone_costs_output_and_nothing_else(daemon):
    reader, writer = os.pipe()
    os.close(reader)
    daemon.launch(once("a", "seq 3"), stdout=writer)
    os.close(writer)
    assert daemon.wait() == 0
    assert "stdout: cannot write: Broken pipe" in daemon.text("stderr")
    assert "stdout: lost 18 bytes" in daemon.text("stderr")


def test_a_console_that_another_made_nonblocking_loses_nothing(daemon):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    daemon.launch(once("a", "seq 200000"), stdout=writer)
    os.close(writer)
    assert read_all(reader).count(b"\n") == 200000


@needs_root
def test_a_daemon_that_may_have_no_thread_still_says_why_it_ends(daemon):
    os.chown(daemon.dir, 12346, 12346)
    limited = [program("prlimit"), "--nproc=1", program("setpriv"), "--reuid=12346"]
    env = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}  # the leak check needs a thread
    if subprocess.run([*limited, SUPERVISED, "--version"], env=env, capture_output=True).returncode:
        pytest.skip("needs a build that runs under another user and one process")
    assert daemon.launch(once("a", "true"), wrapper=limited, env=env).wait() != 0
    assert "Resource temporarily unavailable" in daemon.text("stderr")


@needs_root
def test_a_child_of_another_user_can_open_its_own_stdout(daemon):
    text = once("a", "echo hi > /dev/stdout", "user = 12345\ngroup = 12345\ndirectory = /")
    assert console(daemon, text) == b"a | hi\n"
