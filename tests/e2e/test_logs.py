"""The `logs` method: recent lines, and following."""
import re


def logs(daemon, **params):
    daemon.call("logs", **params)
    return daemon.rpc.through(method="end")[:-1]


def texts(records):
    return [record["text"] for record in records]


def step(name, script, keys=""):
    return f"[child {name}]\nshell = {script}\nready = exit\n{keys}\n"


IDLE = "[child idle]\ncommand = sleep 600\n"


def test_a_record_says_who_wrote_what_where_and_when(daemon):
    daemon.start(step("a", r"printf 'caf\303\251 \377\n' >&2", "stderr = @DIR@/err") + IDLE)
    daemon.reach("idle")
    (record,) = logs(daemon, name="a")
    assert re.fullmatch(r"\d{4}-.*T.*\.\d{6}Z", record.pop("time"))
    del record["subscription"], record["offset"]
    assert record == dict(method="log", name="a", epoch=1, stream="stderr", text="café \ufffd")


def test_a_group_is_merged_in_order_and_lines_count_over_all_of_it(daemon):
    text = "[group g]\n" + step("g/a", "seq 1 3") + step("g/b", "seq 4 5") + step("gg", "echo 6")
    daemon.start(text + IDLE).reach("idle")
    assert texts(logs(daemon, name="g", lines=3)) == ["3", "4", "5"]
    assert texts(logs(daemon)) == list("123456")
    assert logs(daemon, lines=0) == logs(daemon, name="idle") == []


def test_an_offset_tells_equal_lines_apart_and_stays_with_its_line(daemon):
    daemon.start(step("a", r"printf 'x\nx\n\nx'") + step("b", "echo x") + IDLE).reach("idle")
    offsets = [record["offset"] for record in logs(daemon)]
    assert len(offsets) == 5 and offsets == sorted(set(offsets))
    assert [record["offset"] for record in logs(daemon, name="a", lines=3)] == offsets[1:4]


def test_the_last_words_of_crashed_runs_are_there_when_the_exit_is_told(daemon):
    daemon.start("[child a]\nshell = printf 'bye '$SUPERVISED_EPOCH; exit 1\nbackoff-base = 1ms\n")
    daemon.events.next(type="child-exited", epoch=2)
    assert [(r["epoch"], r["text"]) for r in logs(daemon)[:2]] == [(1, "bye 1"), (2, "bye 2")]


def test_a_noisy_child_does_not_push_out_a_quiet_ones_lines(daemon):
    daemon.start(step("quiet", "echo why") + step("noisy", "seq 500000") + IDLE).reach("idle")
    assert texts(logs(daemon, name="quiet")) == ["why"]
    assert texts(logs(daemon, name="noisy")) == [str(n) for n in range(499901, 500001)]


def test_an_unknown_name_is_refused(daemon):
    assert daemon.start(IDLE).rpc.refusal("logs", name="idel").name == "unknown-name"


def test_following_a_group_includes_later_members_and_a_burst_is_no_gap(daemon):
    follower = daemon.start(IDLE + "[group g]\n" + step("g/a", "echo 0")).connect()
    follower.call("logs", name="g", follow=True)
    follower.next(text="0")
    daemon.call("start-child", name="outside", spec={"shell": "echo no; exec sleep 600"})
    daemon.call("start-child", name="g/new", spec={"shell": "seq 30000; exec sleep 600"})
    assert texts(follower.through(text="30000")) == [str(n) for n in range(1, 30001)]


def test_a_slow_follower_gets_a_gap_and_the_last_lines_and_slows_nobody(daemon):
    count = 20000
    flood = step("a", f"seq -f %01000.0f {count}; echo last", "autostart = no\nstdout = @DIR@/a")
    follower = daemon.start(IDLE + flood).connect()
    follower.call("logs", follow=True)
    daemon.call("start", name="a")
    expected, gaps = 1, 0
    for record in follower.through(text="last")[:-1]:
        gaps += record.get("type") == "gap"
        assert "missed" in record or int(record["text"]) == expected
        expected += record.get("missed", 1)
    assert gaps and expected == count + 1


def test_a_follower_gets_the_last_words_at_shutdown_and_then_the_end(daemon):
    text = "[child a]\nshell = trap 'printf bye; exit' TERM; (echo up; exec sleep 600) & wait\n"
    follower = daemon.start(text).connect()
    follower.call("logs", follow=True)
    follower.next(text="up")
    daemon.process.terminate()
    assert texts(follower.through(method="end")[:-1]) == ["bye"]


def test_the_client_shows_the_lines_with_no_setting(daemon):
    daemon.start(step("a", "seq 3") + IDLE).reach("idle")
    shown = daemon.ctl("logs", "-n", "2").stdout.splitlines()
    assert [line.rpartition("a | ")[2] for line in shown] == ["2", "3"]


def test_from_resumes_at_any_line(daemon):
    daemon.start(step("a", "seq 150") + step("b", "printf 'x\\n\\ny'") + IDLE).reach("idle")
    whole = logs(daemon, **{"from": 0})
    assert len(whole) == 153
    for seen, record in enumerate(whole, 1):
        assert texts(logs(daemon, **{"from": record["offset"] + 1})) == texts(whole[seen:])
    assert texts(logs(daemon, lines=2, **{"from": 1})) == ["", "y"]


def test_from_tells_a_gap_exactly_when_a_later_line_is_gone(daemon):
    flood = step("a", "seq 30000", "autostart = no")
    follower = daemon.start(IDLE + flood + step("b", "echo quiet")).connect()
    follower.call("logs", name="a", follow=True)
    daemon.call("start", name="a")
    offsets = [record["offset"] for record in follower.through(text="30000")]
    kept = texts(logs(daemon, name="a", lines=30000))
    last_gone = offsets[-len(kept) - 1]

    assert texts(logs(daemon, name="a", **{"from": last_gone + 1})) == kept
    for name in ("a", "/"):
        gap, *rest = logs(daemon, name=name, **{"from": last_gone})
        assert gap["type"] == "gap" and "missed" not in gap
        assert texts(record for record in rest if record["name"] == "a") == kept
    assert texts(logs(daemon, name="b", **{"from": 0})) == ["quiet"]
