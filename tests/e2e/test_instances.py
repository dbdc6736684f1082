"""`instances`, `scale` and rolling restarts, with real processes."""
import os

from harness import alive, fixture_program, free_port
from services import IDLE, Server, environment, notify, notify_address, pid_of

GREETER = fixture_program("greeter")


def tree(count, keys=f"command = {GREETER}\nready = notify"):
    return f"[child web]\ninstances = {count}\n{keys}\n"


def pids(daemon):
    daemon.reach("web")
    return [row["pid"] for row in daemon.call("status", name="web")["nodes"][1:]]


def steps(events):
    """What happened to the instances, as (number, type without its prefix)."""
    return [
        (int(event["name"].removeprefix("web/")), event["type"].removeprefix("child-"))
        for event in events
        if event["name"].startswith("web/")
    ]


def follow_from_now(daemon):
    daemon.reach("web")
    history = daemon.connect()
    history.call("events", follow=False)
    daemon.events.through(seq=history.through(method="end")[-2]["seq"])


ROLL_OF_THREE = [(i, step) for i in range(3) for step in ("exited", "started", "ready")]


def test_instances_are_a_parallel_group_and_know_their_number(daemon):
    daemon.start(tree(3, f"command = {IDLE}\nready = notify"))
    for number in range(3):
        variables = environment(pid_of(daemon, f"web/{number}"))
        assert variables["SUPERVISED_INSTANCE"] == str(number)
        assert variables["SUPERVISED_NAME"] == f"web/{number}"
    for number in (2, 0, 1):
        assert (daemon.row("web")["kind"], daemon.row("web")["state"]) == ("group", "starting")
        notify(notify_address(daemon, f"web/{number}"), b"READY=1")
    daemon.reach("web")


def test_a_crash_replaces_that_instance_alone(daemon):
    before = pids(daemon.start(tree(3)))
    daemon.kill("web/1")
    new = daemon.event("child-restarted", "web/1")["pid"]
    assert pids(daemon) == [before[0], new, before[2]]


def test_group_keys_go_to_the_group(daemon):
    before = pids(daemon.start(tree(2) + "strategy = one-for-all\n"))
    daemon.kill("web/1")
    assert daemon.event("child-restarted", "web/0")["pid"] != before[0]


def test_instances_share_one_socket(daemon):
    daemon.start(tree(3) + f"listen = tcp 127.0.0.1:{free_port()}\n")
    sockets = [os.readlink(f"/proc/{pid}/fd/3") for pid in pids(daemon)]
    assert sockets[0].startswith("socket:") and sockets == sockets[:1] * 3


def test_each_instance_probes_its_own_address(daemon):
    keys = f"command = {IDLE}\nready = command test -e @DIR@/up$SUPERVISED_INSTANCE"
    (daemon.dir / "up1").touch()
    daemon.start(tree(2, keys)).reach("web/1")
    assert daemon.row("web/0")["state"] == "starting"


def test_a_probe_that_a_sibling_would_answer_is_an_error(daemon):
    with Server() as server:
        daemon.launch(tree(2, f"command = {IDLE}\nready = tcp 127.0.0.1:{server.port}"))
        assert daemon.wait() == 78 and "notify" in daemon.text("stderr")


def test_a_reload_from_two_to_three_starts_one_process(daemon):
    before = pids(daemon.start(tree(2)))
    daemon.configure(tree(3))
    assert daemon.call("reload")["restarted"] == []
    after = pids(daemon)
    assert len(after) == 3 and after[:2] == before


def test_scale_touches_only_the_highest_instances(daemon):
    before = pids(daemon.start(tree(4)))
    daemon.call("scale", name="web", instances=2)
    assert pids(daemon) == before[:2] and not any(map(alive, before[2:]))
    daemon.call("scale", name="web", instances=6)
    after = pids(daemon)
    assert len(after) == 6 and after[:2] == before[:2]


def test_scale_holds_until_the_files_count_changes(daemon):
    daemon.start(tree(2)).call("scale", name="web", instances=4)
    daemon.configure(tree(2) + "shutdown = 7s\n")
    daemon.call("reload")
    assert len(pids(daemon)) == 4
    daemon.configure(tree(3))
    daemon.call("reload")
    assert len(pids(daemon)) == 3


def test_a_rolling_restart_has_each_ready_before_the_next_is_touched(daemon):
    follow_from_now(daemon.start(tree(3)))
    daemon.call("restart", name="web", rolling=True)
    assert steps(daemon.events.through(type="child-ready", name="web/2")) == ROLL_OF_THREE


def test_a_reload_that_changes_the_instances_rolls(daemon):
    follow_from_now(daemon.start(tree(3)))
    daemon.configure(tree(3) + "env = RELEASE=2\n")
    daemon.call("reload")
    assert steps(daemon.events.through(type="child-ready", name="web/2")) == ROLL_OF_THREE
    assert [environment(pid)["RELEASE"] for pid in pids(daemon)] == ["2"] * 3


def test_a_rolling_restart_stops_at_the_first_failure(daemon):
    keys = f"shell = test -e @DIR@/broken && exit 1; exec {GREETER}\nready = notify"
    before = pids(daemon.start(tree(3, keys)))
    (daemon.dir / "broken").touch()
    refusal = daemon.rpc.refusal("restart", name="web", rolling=True)
    assert refusal.name == "start-failed" and "web/0" in refusal.message
    assert [daemon.row(f"web/{number}")["pid"] for number in (1, 2)] == before[1:]


def test_a_bad_release_by_reload_leaves_the_rest_serving(daemon):
    before = pids(daemon.start(tree(3)))
    daemon.configure(tree(3, "command = false\nready = notify"))
    daemon.ctl("reload")
    daemon.event("child-restarted", "web/0")
    assert [daemon.row(f"web/{number}")["pid"] for number in (1, 2)] == before[1:]
