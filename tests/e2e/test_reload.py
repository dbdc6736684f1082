"""Changing a running tree through its file."""
import signal
import socket

from harness import alive, free_port, until

SLEEP = "command = sleep infinity\n"
A, B = f"[child a]\n{SLEEP}", f"[child b]\n{SLEEP}"


def pids(daemon):
    daemon.reach("/")
    return {name: row["pid"] for name, row in daemon.rows().items() if "pid" in row}


def reload(daemon, text, **params):
    daemon.configure(text)
    result = daemon.call("reload", **params)
    return {kind: result[kind] for kind in ("added", "removed", "restarted", "updated") if result[kind]}


def test_only_the_difference_is_applied(daemon):
    before = pids(daemon.start(f"{A}{B}[child c]\n{SLEEP}[child gone]\n{SLEEP}"))
    changes = reload(daemon, f"{A}{B}shutdown = 3s\n[child c]\n{SLEEP}env = X=1\n[child new]\n{SLEEP}")
    assert changes == {"added": ["new"], "removed": ["gone"], "restarted": ["c"], "updated": ["b"]}
    after = pids(daemon)
    assert [name for name in after if after[name] == before.get(name)] == ["a", "b"]
    assert list(after) == ["a", "b", "c", "new"]
    assert not alive(before["gone"]) and not alive(before["c"])


def test_dry_run_names_the_key_and_changes_nothing(daemon):
    before = pids(daemon.start(A))
    daemon.configure(f"{A}directory = /\n{B}")
    printed = daemon.ctl("reload", "--dry-run").stdout
    assert "directory" in printed and "b" in printed.split()
    assert pids(daemon) == before


def test_unclosed_quote_is_refused_with_file_and_line(daemon):
    before = pids(daemon.start(A))
    daemon.configure("[child b]\ncommand = echo 'oops\n")
    error = daemon.rpc.refusal("reload")
    assert error.name == "invalid-spec" and f"{daemon.file}:2: " in error.message
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_text("stderr", f"{daemon.file}:2: ")
    assert pids(daemon) == before


def test_file_that_is_caught_empty_removes_nothing(daemon):
    before = pids(daemon.start(A))
    daemon.configure("")
    assert "no section" in daemon.rpc.refusal("reload").message and pids(daemon) == before
    assert reload(daemon, "[supervisor]\n")["removed"] == list(before)


def test_one_more_worker_is_one_new_process(daemon):
    before = pids(daemon.start(f"[child w]\n{SLEEP}instances = 2\n"))
    assert reload(daemon, f"[child w]\n{SLEEP}instances = 3\n")["added"] == ["w/2"]
    after = pids(daemon)
    assert len(after) == 3 and before.items() <= after.items()


def test_sighup_applies_the_difference_and_logs_it(daemon):
    before = pids(daemon.start(A))
    daemon.configure(A + B)
    daemon.process.send_signal(signal.SIGHUP)
    daemon.event("child-started", "b")
    daemon.wait_text("stderr", "reload adds b")
    assert daemon.row("a")["pid"] == before["a"]


def test_log_destination_changes_in_place(daemon):
    child = "[child a]\nshell = while :; do echo tick; sleep 0.01; done\n"
    before = pids(daemon.start(child))
    daemon.wait_text("stdout", "a | tick\n")
    assert reload(daemon, child + "stdout = a.log\n") == {"updated": ["a"]}
    daemon.wait_text("a.log", "tick\n")
    assert pids(daemon) == before


def test_stream_that_the_daemon_reads_can_be_merged_or_silenced_in_place(daemon):
    child = "[child a]\nshell = while :; do echo tick >&2; echo >>@DIR@/beats; sleep 0.01; done\n"
    before = pids(daemon.start(child + "stderr = err.log\n"))
    daemon.wait_text("err.log", "tick\n")
    assert reload(daemon, child) == {"updated": ["a"]}
    daemon.wait_text("stdout", "a | tick\n")
    assert reload(daemon, child + "stdout = null\n") == {"updated": ["a"]}

    def beat():
        daemon.wait_text("beats", daemon.text("beats") + "\n" * 10)
        return daemon.text("stdout")

    until(lambda: beat() == beat(), "silence")
    assert pids(daemon) == before


def test_new_probe_leaves_a_ready_child_alone_and_gates_its_next_run(daemon):
    before = pids(daemon.start(A + "ready = command true\n" + B))
    gate = "ready = command test -e @DIR@/open\n"
    assert reload(daemon, A + gate + B + gate) == {"updated": ["a", "b"]}
    assert pids(daemon) == before
    restart = daemon.rpc.send("restart", name="b")
    daemon.reach("b", "starting")
    (daemon.dir / "open").touch()
    daemon.rpc.answer(restart)


def test_health_check_applies_in_place(daemon):
    before = pids(daemon.start(A))
    sick = "health = command false\nhealth-interval = 10ms\nhealth-failures = 1\n"
    assert reload(daemon, A + sick) == {"updated": ["a"]}
    event = daemon.event("child-exited", "a")
    assert event["reason"] == "failed" and "health" in event["detail"]
    assert not alive(before["a"])


def test_busy_port_changes_nothing(daemon):
    before = pids(daemon.start(A))
    with socket.create_server(("127.0.0.1", free_port())) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        daemon.configure(f"{B}listen = tcp {address}\n")
        assert address in daemon.rpc.refusal("reload").message
    assert pids(daemon) == before


def test_reload_during_a_slow_stop_ends_in_the_last_file(daemon):
    slow = "[child slow]\nshell = trap '' TERM; echo >@DIR@/up; exec sleep infinity\n"
    before = pids(daemon.start(A + slow))
    daemon.wait_text("up")
    daemon.configure(B)
    first = daemon.rpc.send("reload")
    daemon.reach("slow", "stopping")
    daemon.configure(f"{A}[group slow]\n[child slow/x]\n{SLEEP}")
    second = daemon.rpc.send("reload")
    daemon.kill("slow")
    daemon.rpc.answer(first)
    daemon.rpc.answer(second)
    after = until(lambda: "slow/x" in (found := pids(daemon)) and found, "the new tree")
    assert list(after) == ["a", "slow/x"] and after["a"] == before["a"]


def test_bad_version_stops_the_roll_and_leaves_the_rest_serving(daemon):
    before = pids(daemon.start(f"[child w]\n{SLEEP}instances = 3\n"))
    daemon.configure("[child w]\ncommand = /no/such/program\ninstances = 3\n")
    error = daemon.rpc.refusal("reload")
    assert error.name == "start-failed" and "/no/such/program" in error.message
    assert reload(daemon, f"[child w]\n{SLEEP}instances = 3\n") == {"restarted": ["w/0"]}
    after = pids(daemon)
    assert [name for name in after if after[name] != before[name]] == ["w/0"]


def test_roll_that_fails_after_a_sighup_is_logged(daemon):
    pids(daemon.start(f"[child w]\n{SLEEP}instances = 2\n"))
    daemon.configure("[child w]\ncommand = /no/such/program\ninstances = 2\n")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_text("stderr", "the reload is incomplete: w/0 could not be started")


def test_key_that_needs_a_new_daemon_is_said_to(daemon):
    daemon.start(A)
    daemon.configure("[supervisor]\ncgroup = no\n" + A)
    assert "`cgroup`" in "".join(daemon.call("reload")["warnings"])
