"""The lifecycle registry, over the socket."""
import json
import os
import re
import subprocess

import pytest

from harness import BUILD, PATIENCE, ROOT, alive, until
from processes import is_sanitized, status_of

TREE = """
[child a]
command = sleep 1000
backoff = none
[child gated]
command = sleep 1000
ready = notify
autostart = no
"""
EVENTS = ["started", "running", "suspending", "losing-locality", "completed", "failed"]
AT_WORK = {"running", "suspending", "completed", "failed", "losing-locality"}
MOVES = {
    "unknown": {"started"},
    "started": {"started", "running", "completed", "failed", "losing-locality"},
    "running": AT_WORK,
    "suspending": AT_WORK,
    "losing-locality": {"failed"},
    "completed": set(),
    "failed": set(),
}


@pytest.fixture
def rpc(daemon):
    daemon.start(TREE).reach("/")
    return daemon.rpc


def publish(rpc, name, *events, **params):
    for event in events:
        assert rpc.call("publish", name=name, event=event, **params) == "applied"


def flood(rpc, method, each):
    """Makes a call for each set of params, with no answers."""
    calls = ({"jsonrpc": "2.0", "method": method, "params": params} for params in each)
    rpc.socket.sendall("".join(json.dumps(call) + "\n" for call in calls).encode())
    rpc.call("query", name="/")


def brief(records):
    return [(record["event"], record["epoch"], record["seq"]) for record in records]


def changes(notifications):
    return [(each["name"], each["state"], each["cause"]) for each in notifications]


def test_every_move_goes_by_the_table(rpc):
    paths = {"unknown": [], "started": ["started"], "suspending": EVENTS[:3]}
    for start, allowed in MOVES.items():
        for event in EVENTS:
            name = f"{start} to {event}"
            publish(rpc, name, *paths.get(start, ["started", start]))
            before = rpc.call("query", name=name)
            if event in allowed:
                publish(rpc, name, event)
                assert rpc.call("query", name=name)["seq"] == before["seq"] + 1
                continue
            if {start, event} <= {"completed", "failed"}:
                assert rpc.call("publish", name=name, event=event) == "already-terminal"
            else:
                assert rpc.refusal("publish", name=name, event=event).code == 5103
            assert rpc.call("query", name=name) == before


def test_epochs_only_rise_and_each_begins_with_started(rpc):
    assert rpc.call("query", name="j") == {"name": "j", "event": "unknown", "epoch": 0, "seq": 0}
    publish(rpc, "j", "started", "running")
    assert brief([rpc.call("query", name="j")]) == [("running", 0, 2)]
    assert rpc.refusal("publish", name="j", event="running", epoch=5).name == "invalid-transition"
    publish(rpc, "j", "started", epoch=5)
    assert rpc.call("publish", name="j", event="failed", epoch=4) == "stale-epoch"
    assert brief([rpc.call("query", name="j")]) == [("started", 5, 1)]


def test_admission_fences_runs_that_have_ended_or_been_superseded(rpc):
    def admitted():
        answers = [rpc.call("admission", name="j", epoch=epoch) for epoch in (4, 5, 6, None)]
        return [{"admitted": True, "rejected-fenced": False}[answer] for answer in answers]

    assert admitted() == [True, True, True, True]
    publish(rpc, "j", "started", epoch=5)
    assert admitted() == [False, True, True, True]
    publish(rpc, "j", "completed")
    assert admitted() == [False, False, True, False]


def test_an_observer_gets_the_current_record_then_each_new_one_before_its_publisher_is_answered(rpc):
    publish(rpc, "j", "started", "running", epoch=1)
    every = rpc.call("observe", name="j")["subscription"]
    second = rpc.call("observe", name="j", epoch=2)["subscription"]
    for epoch in (2, 3):
        publish(rpc, "j", "started", "failed", epoch=epoch)

    def seen(handle):
        return brief(each for each in rpc.notifications if each["subscription"] == handle)

    assert seen(second) == [("started", 2, 1), ("failed", 2, 2)]
    assert seen(every) == [("running", 1, 2), *seen(second), ("started", 3, 1), ("failed", 3, 2)]


def test_a_handle_ends_only_its_own_kind_of_stream_on_its_own_connection(rpc, daemon):
    observer = rpc.call("observe", name="j")["subscription"]
    activity = rpc.call("observe-activity")["subscription"]
    daemon.events.call("observe", name="j")
    for client, method, handle in [(rpc, "unobserve", activity), (rpc, "unobserve", 12345),
                                   (rpc, "unobserve-activity", observer),
                                   (daemon.events, "unobserve", observer)]:
        assert client.refusal(method, subscription=handle).code == 5106
    assert rpc.call("unobserve-activity", subscription=activity) is None
    assert rpc.call("unobserve", subscription=observer) is None
    rpc.notifications.clear()
    publish(rpc, "j", "started")
    assert rpc.notifications == []


def test_a_slow_observer_sees_a_jump_and_still_gets_the_terminal_record(rpc, daemon):
    slow = daemon.connect()
    publish(rpc, "j", "started", epoch=1)
    slow.call("observe", name="j", epoch=1)
    flood(rpc, "publish", [{"name": "j", "event": "running"}] * 20_000)
    for epoch in range(1, 5):
        publish(rpc, "j", "completed")
        publish(rpc, "j", "started", epoch=epoch + 1)
    seqs = [record["seq"] for record in slow.through(event="completed")]
    assert seqs == sorted(set(seqs)) and len(seqs) < seqs[-1] == 20_002


def test_await_gives_the_end_of_the_run_even_after_the_next_has_begun(rpc):
    first_run = rpc.send("await", name="j")
    later_run = rpc.send("await", name="j", epoch=9)
    publish(rpc, "j", "started", "failed", epoch=7)
    assert brief([rpc.answer(first_run), rpc.call("await", name="j")]) == [("failed", 7, 2)] * 2
    publish(rpc, "j", "started", epoch=8)
    assert rpc.call("await", name="j", epoch=7)["event"] == "failed"
    assert later_run not in rpc.answers
    publish(rpc, "j", "started", "completed", epoch=9)
    assert rpc.answer(later_run)["event"] == "completed"


def test_await_fails_on_a_newer_epoch_a_timeout_or_a_removal(rpc):
    def outcome(call):
        rpc.call("query", name="j")
        return rpc.answers.pop(call)["error"]["data"]["name"]

    publish(rpc, "j", "started", epoch=1)
    assert rpc.refusal("await", name="j", timeout_ms=20).code == 5105
    call = rpc.send("await", name="j", timeout_ms=0)
    publish(rpc, "j", "started", epoch=2)
    assert outcome(call) == rpc.refusal("await", name="j", epoch=1).name == "epoch-superseded"
    call = rpc.send("await", name="j")
    rpc.call("remove-target", name="j")
    assert outcome(call) == "unknown-name"


def test_ten_thousand_waiters_are_each_answered(rpc):
    calls = [rpc.send("await", name=f"j{i % 2}") for i in range(10_000)]
    for name in ("j0", "j1"):
        publish(rpc, name, "started", "completed")
    assert [rpc.answer(call)["name"] for call in calls] == ["j0", "j1"] * 5000


def test_removing_a_target_forgets_its_epoch_and_ends_its_observers(rpc):
    publish(rpc, "j", "started", epoch=5)
    rpc.call("observe", name="j")
    assert [rpc.call("remove-target", name="j") for _ in range(2)] == [None, None]
    assert rpc.next(method="end")["reason"] == "removed"
    publish(rpc, "j", "started", epoch=1)
    assert "stop-child" in rpc.refusal("remove-target", name="a").message


def test_activity_is_replayed_and_then_told_with_its_cause(rpc, daemon):
    rpc.call("observe-activity")
    other = daemon.connect()
    other.send("await", name="awaited")
    other.call("observe", name="watched")
    publish(rpc, "j", "started", "running")
    rpc.call("remove-target", name="j")
    other.close()
    assert changes(rpc.through(cause="last-observer-left")) == [
        ("/", "active", "already-active"),
        ("a", "active", "already-active"),
        ("watched", "active", "first-observer"),
        ("j", "active", "first-event"),
        ("j", "inactive", "removed"),
        ("watched", "inactive", "last-observer-left"),
    ]


def test_activity_can_be_kept_to_one_epoch(rpc):
    publish(rpc, "old", "started", epoch=7)
    rpc.call("observe-activity", epoch=7)
    publish(rpc, "other", "started", epoch=8)
    publish(rpc, "new", "started", epoch=7)
    assert [each["name"] for each in rpc.through(name="new")] == ["old", "new"]


def test_a_long_replay_waits_for_its_reader_and_tells_each_target_once(rpc, daemon):
    flood(rpc, "publish", ({"name": f"old{i}", "event": "started"} for i in range(20_000)))
    slow = daemon.connect()
    slow.call("observe-activity")
    for name in ("old0", "old19999"):
        rpc.call("remove-target", name=name)
    publish(rpc, "new", "started")
    seen = changes(slow.through(name="new"))
    assert [name for name, state, _ in seen if state == "active"] == [
        "/", "a", *(f"old{i}" for i in range(19_999)), "new"]
    assert [name for name, state, _ in seen if state == "inactive"] == ["old0"]


def test_a_million_targets_fit_in_little_memory_and_one_more_is_refused(rpc, daemon):
    def memory():
        return int(status_of(daemon.process.pid)["VmRSS"].split()[0]) * 1024

    before = memory()
    text = b'{"jsonrpc":"2.0","method":"publish","params":["%07d","started"]}\n'
    for first in range(0, 1_000_000, 10_000):
        rpc.socket.sendall(b"".join(text % i for i in range(first, first + 10_000)))
    assert rpc.call("query", name="0999999")["event"] == "started"
    assert is_sanitized() or memory() - before <= 1_000_000 * (200 + len("0999999"))

    error = rpc.refusal("publish", name="more", event="started")
    assert error.name == "limit" and "1000000" in error.message
    assert rpc.call("publish", name="0000000", event="started", epoch=1) == "applied"
    assert rpc.call("start-child", name="node", spec={"command": "sleep 1000"})["pid"]
    rpc.call("remove-target", name="0000000")
    assert rpc.call("publish", name="more", event="started") == "applied"


def test_the_supervisor_publishes_each_run_of_a_node(rpc, daemon):
    rpc.call("observe", name="/a")
    daemon.kill("a")
    seen = rpc.through(event="running", epoch=2)
    rpc.call("stop", name="a")
    seen += rpc.through(event="failed")
    assert brief(seen) == [("running", 1, 2), ("failed", 1, 3), ("started", 2, 1),
                           ("running", 2, 2), ("suspending", 2, 3), ("failed", 2, 4)]
    assert [each["reason"] for each in seen if "reason" in each] == ["failed", "cancelled"]


def test_a_run_that_is_stopped_before_it_is_ready_skips_suspending(rpc):
    rpc.call("observe", name="gated")
    rpc.send("start", name="gated")
    rpc.next(event="started")
    rpc.call("stop", name="gated")
    assert brief([rpc.next()]) == [("failed", 1, 2)]


def test_publishing_running_opens_a_notify_gate(rpc, daemon):
    start = rpc.send("start", name="gated")
    until(lambda: "pid" in daemon.row("gated"), "its spawn")
    publish(rpc, "gated", "running")
    assert rpc.answer(start) is None
    assert brief([rpc.call("query", name="gated")]) == [("running", 1, 2)]


def test_publishing_failed_replaces_exactly_that_run(rpc, daemon):
    old = daemon.row("a")["pid"]
    publish(rpc, "a", "failed", epoch=1)
    assert rpc.call("admission", name="a", epoch=1) == "rejected-fenced"
    assert daemon.event("child-exited", "a")["reason"] == "failed"
    new = daemon.event("child-restarted", "a")["pid"]
    assert rpc.call("publish", name="a", event="failed", epoch=1) == "stale-epoch"
    assert rpc.refusal("publish", name="a", event="started", epoch=3).name == "invalid-transition"
    assert daemon.reach("a")["pid"] == new and not alive(old)


def test_publishing_completed_ends_a_transient_child_for_good(rpc, daemon):
    rpc.call("start-child", name="t", spec={"command": "sleep 1000", "restart": "transient"})
    publish(rpc, "t", "completed")
    assert daemon.reach("t", "stopped")["last_exit"]["reason"] == "done"


def test_a_name_never_has_the_same_epoch_twice(rpc):
    def add(name):
        return rpc.call("start-child", name=name, spec={"command": "sleep 1000"})["epoch"]

    publish(rpc, "j", "started", epoch=7)
    assert add("j") == 8
    rpc.call("stop-child", name="j")
    assert rpc.call("query", name="j")["event"] == "unknown"
    assert (add("j"), add("k")) == (9, 1)


def test_the_guide_to_jobs_runs_as_written(daemon):
    daemon.start(TREE).reach("/")
    blocks = re.findall(r"```(sh|text)\n(.*?)```", (ROOT / "docs/jobs.md").read_text(), re.S)
    script, output = ("".join(body for each, body in blocks if each == kind)
                      for kind in ("sh", "text"))
    environment = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}",
                   "SUPERVISED_SOCKET": str(daemon.socket)}
    done = subprocess.run(["sh", "-c", script], env=environment, cwd=daemon.dir, text=True,
                          capture_output=True, timeout=PATIENCE)
    assert output and (done.stdout, done.stderr) == (output, "")
