"""Policy and verbs, through the real programs. tests/unit has one test for each rule."""
import os
import subprocess
from datetime import datetime

import pytest
from harness import BUILD, ROOT, alive, wait_gone

SLEEP = "command = sleep infinity\n"


def children(*names, keys=""):
    return "".join(f"[child {name}]\n{SLEEP}{keys}" for name in names)


def story(events):
    """Each start and end of a child, as "started a" or "cancelled a"."""
    return [f"{e.get('reason') or e['type'].removeprefix('child-')} {e['name']}"
            for e in events if e["kind"] == "child"]


@pytest.mark.parametrize("strategy, expected", [
    ("one-for-one", ["restarted b"]),
    ("rest-for-one", ["cancelled c", "restarted b", "restarted c"]),
    ("one-for-all", ["cancelled c", "cancelled a", "restarted a", "restarted b", "restarted c"]),
])
def test_strategy_picks_who_restarts(daemon, strategy, expected):
    daemon.start(f"[supervisor]\nstrategy = {strategy}\n" + children("a", "b", "c"))
    daemon.event("child-started", "c")
    daemon.kill("b")
    events = daemon.events.through(type="child-restarted", name=expected[-1][-1])
    assert story(events) == ["failed b", *expected]


def test_group_that_gives_up_is_restarted_by_its_parent(daemon):
    daemon.start("[group g]\nmax-restarts = 0\nwindow = 1h\n" + children("g/a", "g/b"))
    daemon.event("child-started", "g/b")
    daemon.kill("g/a")
    events = daemon.events.through(type="child-started", name="g/b")
    assert [(e["type"], e["name"]) for e in events] == [
        ("child-exited", "g/a"), ("child-exited", "g/b"), ("gave-up", "g"), ("child-exited", "g"),
        ("child-restarted", "g"), ("child-started", "g/a"), ("child-started", "g/b")]
    assert (events[2]["restarts"], events[2]["window_ms"], events[2]["code"]) == (0, 3600000, 5094)
    assert "g gave up" in daemon.wait_text("stderr", "gave up")


def test_tight_crash_loop_backs_off_and_still_trips_its_budget(daemon):
    daemon.start("[supervisor]\nmax-restarts = 10\nbackoff-base = 1ms\n"
                 "[child a]\ncommand = false\nautostart = no\n")
    daemon.rpc.send("start", name="a")
    events = daemon.events.through(type="gave-up")
    restarts = [e for e in events if e["type"] == "child-restarted"]
    assert [e["delay_ms"] for e in restarts] == [2 ** n for n in range(10)]
    last_exit, last_start = (datetime.fromisoformat(e["time"]) for e in events[-4:-2])
    assert (last_start - last_exit).total_seconds() >= 0.5
    assert daemon.wait() == 70


def test_essential_program_gives_the_daemon_its_exit_code(daemon):
    daemon.launch(children("a") + "[group g]\n[child g/job]\nshell = exit 7\nessential = yes\n")
    assert daemon.wait() == 7
    assert "the root has ended: its essential member g exited with code 7" in daemon.text("stderr")


def test_root_that_a_monitor_fails_says_why_the_daemon_exits(daemon):
    daemon.start(children("a")).reach("/")
    daemon.call("publish", name="/", event="failed")
    assert daemon.wait() == 70
    assert "the root has ended: a client published `failed`" in daemon.text("stderr")


def test_shutdown_goes_in_reverse_and_does_not_wait_out_the_grace_period(daemon):
    daemon.start("[supervisor]\nshutdown = 1h\n" + children("a", "b", "c"))
    daemon.event("child-started", "c")
    daemon.call("shutdown")
    events = daemon.events.through(method="end")[:-1]
    assert story(events) == ["cancelled c", "cancelled b", "cancelled a"]
    assert daemon.wait() == 0


DEAF = "[child deaf]\nshell = trap '' TERM; echo >@DIR@/up; exec sleep infinity\nshutdown = 50ms\n"


def test_child_that_ignores_its_stop_is_killed_at_shutdown(daemon):
    daemon.start(DEAF).wait_text("up")
    daemon.call("stop", name="deaf")
    assert daemon.row("deaf")["last_exit"] == {"reason": "cancelled", "signal": 9}


def test_abandoned_child_is_never_doubled_and_its_exit_is_reported(daemon):
    daemon.start(DEAF + "kill = no\n").wait_text("up")
    pid = daemon.row("deaf")["pid"]
    assert daemon.rpc.refusal("stop", name="deaf").name == "timeout"
    assert daemon.event("child-abandoned", "deaf")["pid"] == pid
    assert daemon.rpc.refusal("start", name="deaf").name == "start-failed"
    row = daemon.row("deaf")
    assert (row["state"], row["pid"]) == ("abandoned", pid) and alive(pid)
    assert daemon.ctl("health").returncode == 3

    daemon.kill("deaf")
    assert story(daemon.events.through(type="child-started")) == ["cancelled deaf", "started deaf"]
    daemon.configure(DEAF)
    daemon.call("reload")


def test_stopped_root_leaves_the_daemon_answering(daemon):
    daemon.start(children("a"))
    pid = daemon.reach("a")["pid"]
    daemon.call("stop", name="/")
    assert not alive(pid)
    assert daemon.rpc.refusal("start", name="a").name == "closed"
    daemon.call("start", name="/")
    assert daemon.row("a")["state"] == "running"


def test_dynamic_child_lasts_until_stop_child(daemon):
    daemon.start("[supervisor]\nstrategy = one-for-all\nbackoff = none\n" + children("a"))
    row = daemon.call("start-child", name="d", spec={"command": ["sleep", "infinity"]})
    assert row["state"] == "running"
    daemon.kill("a")
    pid = daemon.event("child-restarted", "d")["pid"]
    assert daemon.call("stop-child", name="d") is True
    wait_gone(pid)
    assert daemon.call("stop-child", name="d") is False
    assert list(daemon.rows()) == ["/", "a"]


def test_crash_storm_starves_neither_later_members_nor_clients(daemon):
    daemon.start("[supervisor]\nbackoff = none\n[child storm]\ncommand = false\ninstances = 200\n"
                 + children("last"))
    assert daemon.reach("last")["attempts"] == 0
    daemon.call("stop", name="storm")


def test_same_acts_as_erlang_otp_on_recorded_trees():
    replay = ROOT.parent / "shared/otp/replay.py"
    if not replay.exists():
        pytest.skip("needs the recordings of Erlang/OTP in ../shared")
    result = subprocess.run([replay], env={**os.environ, "SUPERVISED_BIN": str(BUILD)},
                            capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
