"""The event stream: replay, order, gaps and ends."""
import re

SLEEPER = "[child a]\ncommand = sleep 1000\n"


def history(daemon, **params):
    client = daemon.connect()
    client.call("events", follow=False, **params)
    *events, end = client.through(method="end")
    assert end["reason"] == "complete"
    return events


def churn(daemon, rounds):
    """Makes two events in each round, with no process."""
    daemon.call("start-child", name="g", kind="group")
    for _ in range(rounds):
        daemon.call("restart", name="g")
    daemon.call("stop", name="g")
    return history(daemon)[-1]["seq"]


def test_each_type_of_event_has_its_fields(daemon):
    daemon.start("[group g]\nmax-restarts = 1\nrestart = temporary\nbackoff-base = 10ms\n"
                 "[child g/a]\nshell = exit 3\n"
                 "[child b]\ncommand = sleep 1000\nready = notify\n")
    seen = daemon.events.through(type="child-exited", name="g")
    daemon.reach("b", "starting")
    daemon.call("publish", name="b", event="running")
    seen += daemon.events.through(type="child-ready", name="b")
    assert [event["seq"] for event in seen] == list(range(1, len(seen) + 1))

    common = {"method", "subscription", "seq", "time", "type", "name", "kind", "epoch"}
    for event in seen:
        assert common <= set(event)
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", event["time"])
    group = [event for event in seen if event["name"] != "b"]
    assert [(event["type"], event["name"], set(event) - common - {"detail"}) for event in group] == [
        ("child-started", "g", {"attempt"}),
        ("child-started", "g/a", {"attempt", "pid"}),
        ("child-exited", "g/a", {"reason", "code"}),
        ("child-restarted", "g/a", {"attempt", "delay_ms", "pid"}),
        ("child-exited", "g/a", {"reason", "code"}),
        ("gave-up", "g", {"restarts", "window_ms", "code"}),
        ("child-exited", "g", {"reason"}),
    ]
    assert (group[2]["code"], group[3]["delay_ms"], group[3]["epoch"]) == (3, 10, 2)
    assert (group[5]["code"], group[5]["window_ms"]) == (5094, 60_000)


def test_replay_runs_into_live_events_each_once_for_every_subscriber(daemon):
    daemon.start(SLEEPER)
    clients = [daemon.connect() for _ in range(10)]
    for client in clients:
        daemon.rpc.send("restart", name="a")
        assert client.call("events")["instance"] == daemon.call("status")["instance"]
    last = churn(daemon, 400)
    for client in clients:
        assert [event["seq"] for event in client.through(seq=last)] == list(range(1, last + 1))


def test_since_resumes_after_that_event(daemon):
    daemon.start(SLEEPER).reach("a")
    last = churn(daemon, 3)
    assert [event["seq"] for event in history(daemon, since=2)] == list(range(3, last + 1))
    assert history(daemon, since=last) == history(daemon, since=2**53) == []


def test_a_name_covers_that_node_and_all_below_it_even_once_removed(daemon):
    daemon.start("[group a]\n[child a/x]\ncommand = sleep 1000\n[child ab]\ncommand = sleep 1000\n")
    daemon.reach("/")
    assert [event["name"] for event in history(daemon, name="a")] == ["a", "a/x"]
    assert len(history(daemon, name="/")) == 3
    daemon.call("stop-child", name="ab")
    assert [e["type"] for e in history(daemon, name="ab")] == ["child-started", "child-exited"]
    assert daemon.rpc.refusal("events", name="ac").name == "unknown-name"


def test_only_asking_for_what_is_no_longer_retained_gives_a_gap(daemon):
    daemon.start("[supervisor]\nevent-history = 20\n" + SLEEPER).reach("a")
    last = churn(daemon, 30)
    retained = list(range(last - 19, last + 1))
    assert [event["seq"] for event in history(daemon)] == retained
    gap, *events = history(daemon, since=5)
    assert (gap["type"], gap["missed"]) == ("gap", last - 25)
    assert [event["seq"] for event in events] == retained


def test_a_subscriber_that_keeps_up_misses_nothing_however_short_the_history(daemon):
    daemon.start("[supervisor]\nevent-history = 1\n[group top]\nautostart = no\n" +
                 "".join(f"[group top/{i}]\n" for i in range(200)))
    daemon.call("start", name="top")
    assert [event.get("seq") for event in daemon.events.through(name="top/199")] == list(range(1, 202))


def test_a_subscriber_that_falls_behind_is_told_how_much_it_missed(daemon):
    daemon.start("[supervisor]\nevent-history = 50\n" + SLEEPER).reach("a")
    last = churn(daemon, 2500)
    position, gaps = 0, 0
    for event in daemon.events.through(seq=last):
        position += event.get("missed", 1)
        gaps += event["type"] == "gap"
        assert event["type"] == "gap" or event["seq"] == position
    assert gaps


def test_nothing_follows_the_answer_to_unsubscribe(daemon):
    daemon.start(SLEEPER).reach("a")
    handle = daemon.call("events", since=1)["subscription"]
    assert daemon.events.refusal("unsubscribe", subscription=handle).name == "unknown-subscription"
    assert daemon.call("unsubscribe", subscription=handle) is None
    daemon.call("restart", name="a")
    assert daemon.call("unsubscribe", subscription=handle) is None
    assert daemon.rpc.notifications == []


def test_at_shutdown_a_stream_ends_after_its_last_record(daemon):
    daemon.start(SLEEPER).reach("a")
    daemon.process.terminate()
    *_, last, end = daemon.events.through(method="end")
    assert (last["type"], last["reason"], end["reason"]) == ("child-exited", "cancelled", "shutdown")
    assert daemon.events.lines.read() == b"" and daemon.wait() == 0


def test_a_subscriber_that_does_not_read_cannot_hold_up_a_shutdown(daemon):
    daemon.start(SLEEPER).reach("a")
    churn(daemon, 2000)
    assert daemon.stop() == 0
