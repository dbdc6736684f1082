"""Log files: creation, rotation, reopening, and what can go wrong with them."""
import fcntl
import os
import re
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from harness import fixture_program, needs_root, program, until

OTHER = 12345


def says(name, path, keys=""):
    return f"[child {name}]\nshell = echo hi; exec sleep 600\nstdout = {path}\n{keys}\n"


def relay(daemon, name, keys):
    """A child that repeats what is written to the file that is returned."""
    fifo = daemon.dir / f"{name}.in"
    os.mkfifo(fifo)
    return f"[child {name}]\ncommand = cat {fifo}\n{keys}\n", open(fifo, "r+b", buffering=0)


def failure(daemon, name):
    event = daemon.event("child-exited", name)
    assert event["reason"] == "failed"
    return event["detail"]


def lost(daemon, name):
    return daemon.call("status", name=name, usage=True)["nodes"][0]["lost_log_bytes"]


def test_folders_are_created_and_the_mode_ignores_the_umask(daemon):
    daemon.start(says("a", "@DIR@/x/y/log") + says("b", "@DIR@/b", "log-mode = 0604"), umask=0o077)
    for name, mode in ("x/y/log", 0o640), ("b", 0o604):
        assert daemon.wait_text(name) == "hi\n"
        assert stat.S_IMODE((daemon.dir / name).stat().st_mode) == mode


def test_a_file_is_never_truncated(daemon):
    (daemon.dir / "log").write_text("old\n")
    daemon.start(says("a", "@DIR@/log")).wait_text("log", "old\nhi\n")
    daemon.call("restart", name="a")
    daemon.wait_text("log", "old\nhi\nhi\n")


def test_a_folder_that_cannot_be_made_fails_that_child_alone_until_it_can(daemon):
    (daemon.dir / "x").touch()
    daemon.start(says("a", "@DIR@/x/log") + says("b", "@DIR@/b"))
    assert re.search(f"{daemon.dir}/x/log: .*Not a directory", failure(daemon, "a"))
    daemon.wait_text("b")
    (daemon.dir / "x").unlink()
    daemon.wait_text("x/log")


@pytest.mark.parametrize("second", ["logs/log", "alias/log"])
def test_partial_lines_of_two_children_stay_whole_across_rotations(daemon, second):
    (daemon.dir / "logs").mkdir()
    (daemon.dir / "alias").symlink_to("logs")
    text = "[supervisor]\nlog-size = 1000\nlog-keep = 999\n"
    for name, path in ("a", "logs/log"), ("b", second):
        loop = f"for i in $(seq 2000); do printf {name}; printf $i; echo {name}; done"
        text += f"[child {name}]\nshell = {loop}\nrestart = temporary\nstdout = @DIR@/{path}\n"
    daemon.start(text)
    for name in "ab":
        daemon.reach(name, "stopped")
    daemon.stop()
    files = sorted((daemon.dir / "logs").iterdir(), key=lambda file: -int(file.suffix[1:] or 0))
    texts = [file.read_text() for file in files]
    assert len(texts) > 20 and all(len(text) <= 1000 and text[-1] == "\n" for text in texts)
    lines = "".join(texts).splitlines()
    for name in "ab":
        assert [x for x in lines if x[0] == name] == [f"{name}{n}{name}" for n in range(1, 2001)]


def test_an_overdue_piece_ends_in_a_newline_on_a_shared_file(daemon):
    text, feed = relay(daemon, "a", "stdout = @DIR@/log")
    with feed:
        daemon.start(text + says("b", "@DIR@/log")).wait_text("log")
        feed.write(b"piece")
        assert daemon.wait_text("log", "piece") == "hi\npiece\n"


def test_writers_that_differ_keep_the_most_until_a_reload_agrees(daemon):
    text, feed = relay(daemon, "a", "stdout = @DIR@/log\nlog-size = 4")
    with feed:
        daemon.start(says("b", "@DIR@/log", "log-size = 1M") + text).wait_text("log")
        feed.write(b"one\ntwo\n")
        daemon.wait_text("log", "hi\none\ntwo\n")
        daemon.configure(says("b", "@DIR@/log", "log-size = 4") + text)
        daemon.call("reload")
        feed.write(b"six\n")
        assert daemon.wait_text("log", "six") == "six\n"


def test_usr1_opens_the_file_again(daemon):
    text, feed = relay(daemon, "a", "stdout = @DIR@/log")
    with feed:
        feed.write(b"before\n")
        daemon.start(text).wait_text("log")
        (daemon.dir / "log").rename(daemon.dir / "old")
        daemon.process.send_signal(signal.SIGUSR1)
        until((daemon.dir / "log").exists, "the new file")
        feed.write(b"after\n")
        assert (daemon.wait_text("log"), daemon.text("old")) == ("after\n", "before\n")


def test_a_reload_moves_the_output_of_a_running_child_and_closes_the_old_file(daemon):
    text, feed = relay(daemon, "a", "stdout = @DIR@/first")
    with feed:
        feed.write(b"one\n")
        daemon.start(text).wait_text("first")
        pid = daemon.row("a")["pid"]
        daemon.configure(text.replace("first", "second\nlog-format = named"))
        daemon.call("reload")
        feed.write(b"two\n")
        assert daemon.wait_text("second") == "a | two\n"
        assert daemon.row("a")["pid"] == pid
        fds = Path(f"/proc/{daemon.process.pid}/fd")
        until(lambda: all(fd.resolve().name != "first" for fd in fds.iterdir()), "the close")


@needs_root
def test_a_full_disk_is_reported_once_with_the_size_and_logging_resumes(daemon):
    if subprocess.run([program("unshare"), "-m", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    (daemon.dir / "disk").mkdir()
    mount = f'mount -t tmpfs -o size=64k none {daemon.dir}/disk && exec "$@"'
    text, feed = relay(daemon, "a", "stdout = @DIR@/disk/log")
    with feed:
        daemon.start(text, wrapper=["unshare", "-m", "sh", "-c", mount, "sh"])
        pid = daemon.reach("a")["pid"]
        disk = Path(f"/proc/{daemon.process.pid}/root{daemon.dir}/disk")
        (disk / "ballast").write_bytes(bytes(60 << 10))
        for _ in range(10):
            feed.write(b"x" * 999 + b"\n")
        until(lambda: lost(daemon, "a") == 10000 - 4096, "the loss")
        (disk / "ballast").unlink()
        feed.write(b"again\n")
        messages = daemon.wait_text("stderr", " bytes")
        assert re.findall(r"disk/log: lost (\d+) bytes", messages) == ["5904"]
        assert messages.count("No space left on device") == 1
        assert (disk / "log").read_text().endswith("\n" + "x" * 96 + "\nagain\n")
        assert daemon.row("a")["pid"] == pid


def test_fifos_without_readers_hold_up_no_other_and_lose_nothing(daemon):
    text = ""
    for n in range(20):
        os.mkfifo(daemon.dir / f"f{n}")
        text += says(f"f{n}", f"@DIR@/f{n}")
    daemon.start(text + says("b", "@DIR@/b")).wait_text("b")
    daemon.call("restart", name="b")
    for n in range(20):
        with open(daemon.dir / f"f{n}") as fifo:
            assert fifo.readline() == "hi\n"


def test_a_leased_file_is_waited_for(daemon):
    (daemon.dir / "log").touch()
    before = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with open(daemon.dir / "log") as held:
        fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        daemon.start(says("a", "@DIR@/log") + says("b", "@DIR@/b")).wait_text("b")
        assert daemon.text("log") == ""
    signal.signal(signal.SIGIO, before)
    daemon.wait_text("log", "hi\n")


def hung_disk(daemon):
    """An environment in which making a folder named `hung` waits until `gate` is removed."""
    (daemon.dir / "gate").touch()
    return {
        **os.environ,
        "LD_PRELOAD": fixture_program("libhungdisk"),
        "HUNG_DISK_GATE": str(daemon.dir / "gate"),
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }


def test_an_open_that_hangs_holds_up_nothing_and_a_late_failure_fails_its_child(daemon):
    (daemon.dir / "bad").mkdir()
    text = says("a", "@DIR@/hung/log") + says("b", "@DIR@/bad/hung/log") + says("c", "@DIR@/c")
    daemon.start(text, env=hung_disk(daemon)).wait_text("c")
    assert daemon.reach("b") and not (daemon.dir / "hung").exists()
    (daemon.dir / "bad/hung").touch()
    (daemon.dir / "gate").unlink()
    daemon.wait_text("hung/log", "hi\n")
    assert "Not a directory" in failure(daemon, "b")


def test_a_file_for_each_child_leaves_few_threads(daemon):
    daemon.start("".join(says(f"c{n}", f"@DIR@/logs/{n}") for n in range(200)))
    for n in range(200):
        daemon.wait_text(f"logs/{n}")
    until(lambda: len(os.listdir(f"/proc/{daemon.process.pid}/task")) <= 4, "threads to leave")


@needs_root
@pytest.mark.parametrize("folder", ["owned", "writable", "sticky"])
@pytest.mark.parametrize("trick", ["symlink", "dangling", "folder", "hardlink"])
def test_root_writes_through_no_link_that_another_user_could_have_planted(daemon, folder, trick):
    logs, secrets = daemon.dir / "logs", daemon.dir / "secrets"
    logs.mkdir()
    secrets.mkdir()
    (secrets / "log").write_text("secret\n")
    os.chown(logs, OTHER if folder == "owned" else 0, 0)
    logs.chmod({"owned": 0o755, "writable": 0o777, "sticky": 0o1777}[folder])
    if trick == "hardlink":
        os.link(secrets / "log", logs / "x")
    else:
        (logs / "x").symlink_to(secrets / {"symlink": "log", "dangling": "new", "folder": ""}[trick])
        os.lchown(logs / "x", OTHER, OTHER)
    daemon.start(says("a", logs / ("x/log" if trick == "folder" else "x")))
    assert "another user could have planted" in failure(daemon, "a")
    daemon.stop()
    assert os.listdir(secrets) == ["log"] and (secrets / "log").read_text() == "secret\n"


@needs_root
def test_a_link_planted_later_is_refused_at_reopening(daemon):
    (daemon.dir / "logs").mkdir()
    os.chown(daemon.dir / "logs", OTHER, OTHER)
    text, feed = relay(daemon, "a", "stdout = @DIR@/logs/log")
    with feed:
        feed.write(b"one\n")
        daemon.start(text).wait_text("logs/log")
        (daemon.dir / "logs/log").rename(daemon.dir / "logs/old")
        (daemon.dir / "logs/log").symlink_to(daemon.dir / "secret")
        daemon.process.send_signal(signal.SIGUSR1)
        daemon.wait_text("stderr", "another user could have planted")
        feed.write(b"two\n")
        daemon.wait_text("logs/old", "two\n")
        assert not (daemon.dir / "secret").exists()


def test_a_link_of_ones_own_is_followed_and_survives_rotation(daemon):
    (daemon.dir / "link").symlink_to("real/log")
    daemon.start("[child a]\nshell = seq 2; exec sleep 600\nstdout = @DIR@/link\nlog-size = 2\n")
    daemon.wait_text("real/log", "2\n")
    assert daemon.text("real/log.1") == "1\n" and (daemon.dir / "link").is_symlink()
