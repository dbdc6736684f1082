"""supervisectl against a daemon on this machine."""
import json
import os
import re
import subprocess

import pytest
from client_support import Stream, ctl, environment, on_terminal, records
from harness import PATIENCE, SUPERVISECTL, until

TREE = """
[group app]
strategy = rest-for-one
[child app/db]
command = sleep 1000
[child app/web]
command = sleep 1000
instances = 2
[child spare]
command = sleep 1000
autostart = no
"""
NAMES = ["/", "app", "app/db", "app/web", "app/web/0", "app/web/1", "spare"]
HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e\x7f"


@pytest.fixture
def tree(daemon):
    daemon.start(TREE).reach("/")
    return daemon


def is_inert(text):
    return not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", text)


def wait_logged(daemon, text):
    until(lambda: text in daemon.ctl("logs").stdout, f"{text!r} in the logs")


def test_piped_status_is_aligned_words(tree):
    heading, *lines = tree.ctl("status").stdout.splitlines()
    rows = {line.split()[0]: line for line in lines}
    assert heading.split() == ["NAME", "STATE", "PID", "SINCE", "ATTEMPTS", "DETAIL"]
    assert list(rows) == NAMES
    assert rows["app/db"].split()[1:3] == ["running", str(tree.row("app/db")["pid"])]
    assert rows["spare"].split()[1:3] == ["stopped", "-"] and "autostart = no" in rows["spare"]
    assert rows["app"].endswith("rest-for-one")
    assert {re.search("running|stopped", line).start() for line in lines} == {
        heading.index("STATE")}
    assert all(line == line.rstrip() for line in lines)


def test_status_on_a_terminal_is_a_coloured_tree(tree):
    assert "\x1b[32mrunning\x1b[0m" in on_terminal("-s", tree.socket, "status")
    plain = on_terminal("-s", tree.socket, "status", NO_COLOR="1")
    assert [re.split(" +(?:running|stopped)", line)[0] for line in plain.splitlines()[1:]] == [
        "/", "├─ app", "│  ├─ app/db", "│  └─ app/web", "│     ├─ app/web/0", "│     └─ app/web/1",
        "└─ spare"]
    assert is_inert(plain)
    assert "`- app/web/1" in on_terminal("-s", tree.socket, "status", "app/web", LANG="C")


def test_a_long_detail_stays_in_its_column_on_a_terminal(daemon):
    daemon.start("[child a]\ncommand = /no/such\nrestart = temporary\n").event("child-exited", "a")
    heading, *lines = on_terminal("-s", daemon.socket, "status", "a", NO_COLOR="1").splitlines()
    assert len(lines) > 1 and max(map(len, lines)) <= 80
    assert " ".join(line[heading.index("DETAIL"):] for line in lines) == daemon.row("a")["detail"]


def test_wide_names_keep_the_columns(daemon):
    daemon.start("[child 数据库]\ncommand = sleep 1000\n[child sixsix]\ncommand = sleep 1000\n")
    daemon.reach("/")
    wide, narrow = daemon.ctl("status").stdout.splitlines()[2:]
    assert wide.index("running") + 3 == narrow.index("running")


def test_json_is_the_methods_result(tree):
    [result] = records(tree.ctl("status", "app/web", "--json").stdout)
    assert result["instance"] == tree.call("status")["instance"]
    assert [row["name"] for row in result["nodes"]] == NAMES[3:6]
    assert tree.ctl("--json", "stop", "app/db").stdout == "null\n"


def test_a_refusal_exits_1_with_the_daemons_words(tree):
    for command in ("status", "health", "stop", "logs", "events"):
        result = tree.ctl(command, "app/bd")
        assert (result.returncode, result.stdout) == (1, ""), command
        assert "did you mean `app/db`" in result.stderr


def test_a_closed_stdout_never_becomes_the_socket(tree):
    result = tree.ctl("status", preexec_fn=lambda: os.close(1))
    assert result.returncode == 1 and "cannot write" in result.stderr


def test_health_passes_over_stopped_members_but_not_the_node_asked_about(tree):
    result = tree.ctl("health")
    assert (result.returncode, result.stdout) == (0, "healthy\n")
    result = tree.ctl("health", "spare")
    assert result.returncode == 3 and result.stdout.startswith("spare is stopped")
    tree.call("stop", name="/")
    assert tree.ctl("health").returncode == 3


def test_health_fails_for_a_group_that_gave_up_until_an_operator_acts(daemon):
    daemon.start("[group g]\nmax-restarts = 0\nrestart = temporary\n"
                 "[child g/a]\ncommand = sleep 1000\n").reach("g")
    daemon.kill("g/a")
    daemon.reach("g", "stopped")
    result = daemon.ctl("health")
    assert result.returncode == 3 and result.stdout.startswith("g is stopped")
    daemon.call("stop", name="g")
    assert daemon.ctl("health").returncode == 0


def test_start_of_a_group_starts_its_stopped_instances(daemon):
    daemon.start("[child w]\ncommand = sleep 1000\ninstances = 2\n").reach("w")
    assert daemon.ctl("stop", "w/0", "w/1").returncode == 0 and daemon.row("w/0")["held"] is True
    assert daemon.ctl("start", "w").returncode == 0
    assert {row["state"] for row in daemon.rows().values()} == {"running"}


def test_health_lists_each_cause(daemon):
    daemon.start("[child step]\ncommand = true\nready = exit\n"
                 "[child db]\ncommand = sleep 1000\nready = notify\n"
                 "[child web]\ncommand = sleep 1000\n").event("child-started", "db")
    result = daemon.ctl("health")
    assert result.returncode == 3 and "web is starting: waiting for db" in result.stdout
    verdict = json.loads(daemon.ctl("health", "--json").stdout)
    assert verdict["healthy"] is False
    assert [row["name"] for row in verdict["problems"]] == ["/", "db", "web"]
    assert daemon.ctl("health", "step").returncode == 0


def test_names_are_stopped_in_turn_and_one_refusal_spares_no_other(tree):
    result = tree.ctl("stop", "app/db", "nothing", "app/web/1")
    assert result.returncode == 1 and "nothing" in result.stderr
    exits = [event["name"] for event in tree.events.through(type="child-exited", name="app/web/1")
             if event["type"] == "child-exited"]
    assert exits == ["app/db", "app/web/1"]


def test_start_takes_several_names(daemon):
    daemon.start("[child gate]\nshell = test -e @DIR@/go\nready = exit\nrestart = temporary\n"
                 "[child web]\ncommand = sleep 1000\n").event("child-exited", "gate")
    (daemon.dir / "go").touch()
    assert daemon.ctl("start", "gate", "web").returncode == 0
    assert daemon.row("web")["state"] == "running"


def test_a_failed_start_shows_the_cause_and_that_runs_last_lines(daemon):
    daemon.start("[group app]\nautostart = no\n[child app/db]\nready = notify\n"
                 "restart = temporary\nshell = echo run $SUPERVISED_EPOCH of db >&2; exit 7\n")
    for name in ("app", "app/db"):
        result = daemon.ctl("start", name)
        cause, *lines = result.stderr.splitlines()
        assert (result.returncode, result.stdout) == (1, "")
        assert "app/db" in cause and "code 7" in cause
        assert lines == [f"  app/db | run {daemon.row('app/db')['epoch']} of db"]


def test_a_slow_start_tells_a_terminal_what_it_waits_for(daemon):
    daemon.start("[child db]\ncommand = sleep 1000\nready = notify\nautostart = no\n")
    with Stream("-s", daemon.socket, "start", "db", terminal=True) as start:
        assert "db is starting: waiting for it to notify" in start.line()
        daemon.call("publish", name="db", event="running")
        assert (start.wait(), start.rest()) == (0, "")


ROLLING = f"""
[child web]
instances = 3
ready = notify
restart = temporary
shell = if test -e @DIR@/bad$SUPERVISED_INSTANCE; then echo no good; exit 1; fi; \
{SUPERVISECTL} publish running >/dev/null; exec sleep 1000
"""


def test_a_rolling_restart_shows_each_step_and_no_history(daemon):
    daemon.start(ROLLING).reach("web")
    for _ in range(2):
        result = daemon.ctl("restart", "--rolling", "web")
        assert result.returncode == 0
        assert result.stdout.splitlines() == [
            f"[{i + 1}/3] web/{i} {step}" for i in range(3)
            for step in ("stopped", f"started, pid {daemon.row(f'web/{i}')['pid']}", "ready")]
    assert daemon.ctl("restart", "--rolling", "web", "--json").stdout == "null\n"


def test_a_roll_that_fails_shows_where_and_why(daemon):
    daemon.start(ROLLING).reach("web")
    (daemon.dir / "bad1").touch()
    result = daemon.ctl("restart", "--rolling", "web")
    assert result.returncode == 1
    assert result.stdout.splitlines()[-1] == "[2/3] web/1 failed (code 1)"
    assert "web/1 | no good" in result.stderr
    assert "no node is named" in daemon.ctl("restart", "--rolling", "wbe").stderr


def test_reload_prints_the_difference_and_a_dry_run_only_that(tree):
    assert tree.ctl("reload").stdout == "no changes\n"
    pid = tree.row("app/db")["pid"]
    tree.configure(TREE.replace("sleep 1000", "sleep 999", 1).replace("spare", "extra")
                   .replace("rest-for-one", "one-for-all"))
    assert tree.ctl("reload", "--dry-run").stdout.splitlines() == [
        "would remove   spare", "would add      extra", "would restart  app/db  (command)",
        "would update   app  (strategy)"]
    assert tree.row("app/db")["pid"] == pid
    assert "restarted  app/db  (command)\n" in tree.ctl("reload").stdout
    assert tree.reach("app/db")["pid"] != pid


def test_a_reload_that_rolls_says_how_far_it_is(daemon):
    text = "[child web]\ninstances = 2\nready = notify\ncommand = sleep %d\n"
    daemon.start(text % 1000)
    for name in ("web/0", "web/1"):
        daemon.event("child-started", name)
        daemon.call("publish", name=name, event="running")
    daemon.configure(text % 999)
    with Stream("-s", daemon.socket, "reload") as reload:
        for name in ("web/0", "web/1"):
            until(lambda: f"{name} is starting" in reload.process.stderr.readline(), name)
            daemon.call("publish", name=name, event="running")
        assert reload.wait() == 0 and "restarted" in reload.rest()


def test_a_refused_reload_prints_each_error_on_its_own_line(tree):
    tree.configure("[child a]\ncommand = true\nrestrat = never\nshutdown = soon\n")
    result = tree.ctl("reload")
    assert result.returncode == 1
    assert re.findall(r"^supervisectl: \S*tree.ini:(\d)", result.stderr, re.M) == ["3", "4"]


def test_start_child_passes_keys_and_words_as_typed(tree):
    script = 'printf "%s|" "$A" "$B" "$@" > "$0"; echo >> "$0"; exec sleep 1000'
    result = tree.ctl("start-child", "app/job", "--env", "A=1", "--env=B=2", "--restart",
                      "temporary", "--", "sh", "-c", script, tree.dir / "seen", "--json", "$X y", "")
    assert result.stdout == f"app/job is running, pid {tree.row('app/job')['pid']}\n"
    assert tree.wait_text("seen") == "1|2|--json|$X y||\n"
    assert tree.ctl("start-child", "jobs", "--kind", "group").returncode == 0
    assert tree.row("jobs")["kind"] == "group"
    assert "`restart`" in tree.ctl("start-child", "x", "--restrat", "no", "--", "true").stderr


def test_stop_child_of_an_unknown_name_succeeds(tree):
    for answer in ("true\n", "false\n"):
        result = tree.ctl("stop-child", "spare", "--json")
        assert (result.returncode, result.stdout) == (0, answer)


def test_scale_signal_and_shutdown(tree):
    assert tree.ctl("scale", "app/web", "3").returncode == 0
    assert tree.row("app/web/2")["state"] == "running"
    assert tree.ctl("signal", "app/web/2", "sigusr1").returncode == 0
    assert tree.event("child-exited", "app/web/2")["signal"] == 10
    assert tree.ctl("shutdown").returncode == 0
    assert tree.wait() == 0


def test_registry_answers_are_exit_codes(tree):
    for line, code, word in [
        ("publish job started --epoch 2", 0, "applied"),
        ("publish job running --epoch 1", 3, "stale-epoch"),
        ("admission job --epoch 2", 0, "admitted"),
        ("await job --timeout 10ms", 5, ""),
        ("publish job completed", 0, "applied"),
        ("publish job failed", 3, "already-terminal"),
        ("publish job running", 1, ""),
        ("admission job", 3, "rejected-fenced"),
        ("await job --timeout never", 0, "completed"),
        ("publish job started --epoch 3", 0, "applied"),
        ("publish job started --epoch 4", 0, "applied"),
        ("await job --epoch 3", 3, ""),
        ("publish job failed", 0, "applied"),
        ("await job", 3, "failed"),
        ("query job", 0, "job  epoch 4, seq 2"),
        ("remove-target job", 0, ""),
        ("query job", 0, "unknown"),
    ]:
        result = tree.ctl(*line.split())
        assert result.returncode == code and word in result.stdout, (line, result)


def test_inside_a_child_name_and_epoch_are_its_own(tree):
    def inside(*args):
        return ctl(*args, env=env)

    env = environment(SUPERVISED_SOCKET=str(tree.socket), SUPERVISED_NAME="app/db",
                      SUPERVISED_EPOCH=str(tree.row("app/db")["epoch"]))
    assert inside("admission").stdout == "admitted\n"
    assert json.loads(inside("query", "--json").stdout)["name"] == "app/db"
    tree.call("restart", name="app/db")
    assert inside("admission").stdout == "rejected-fenced\n"
    assert inside("publish", "failed").stdout == "stale-epoch\n"
    assert inside("publish", "app/db", "failed").stdout == "stale-epoch\n"
    assert inside("publish", "job", "started").stdout == "applied\n"
    assert tree.call("query", name="job")["epoch"] == 0
    assert inside("-s", tree.dir / "other", "admission").returncode == 2
    assert inside("stop").returncode == 2


def test_events_come_line_by_line_and_end_with_the_daemon(tree):
    with Stream("-s", tree.socket, "events", "app/db", "--json") as events:
        assert "subscription" not in events.next(type="child-started")
        tree.kill("app/db")
        assert events.next(type="child-exited")["signal"] == 9
        events.next(type="child-restarted")
        tree.stop()
        assert events.wait() == 0
        assert records(events.rest())[-1]["reason"] == "cancelled"


def test_a_stream_whose_daemon_dies_exits_4(tree):
    with Stream("-s", tree.socket, "events") as events:
        events.line()
        tree.process.kill()
        assert events.wait() == 4


def test_a_stream_ends_when_its_reader_does(tree):
    with Stream("-s", tree.socket, "observe", "app/db") as observer:
        observer.line()
        observer.stop_reading()
        assert observer.wait() == 0


def test_events_as_text(tree):
    tree.kill("app/web/0")
    event = tree.event("child-exited", "app/web/0")
    result = tree.ctl("events", "--no-follow", "--since", str(event["seq"] - 1),
                      env=environment(TZ="UTC"))
    time = event["time"][:23].replace("T", " ")
    assert re.match(rf"{time} +{event['seq']}  child-exited +app/web/0  failed \(signal KILL\)",
                    result.stdout)


def test_observers_stream_until_the_target_is_removed(tree):
    tree.call("publish", name="job", event="started")
    with Stream("-s", tree.socket, "observe", "job") as observer, \
            Stream("-s", tree.socket, "observe-activity") as activity:
        assert "started" in observer.line()
        until(lambda: " job  already-active" in activity.line(), "the replay")
        tree.call("publish", name="job", event="running")
        assert "running" in observer.line()
        tree.call("remove-target", name="job")
        assert observer.wait() == 0
        until(lambda: re.match("inactive +job  removed", activity.line()), "the removal")


def test_logs_are_named_counted_and_followed(daemon):
    os.mkfifo(daemon.dir / "words")
    daemon.start("[child a]\nshell = seq 5; exec cat @DIR@/words\n")
    wait_logged(daemon, "a | 5")
    assert daemon.ctl("logs", "a", "-n", "2").stdout == "a | 4\na | 5\n"
    assert re.fullmatch(r"\d{4}-\d\d-\d\d [\d:.]{12}  a \| 5\n", daemon.ctl("logs", "-tn1").stdout)
    with Stream("-s", daemon.socket, "logs", "-f", "-n1", "--json") as logs:
        logs.next(text="5")
        (daemon.dir / "words").write_text("more\n")
        assert logs.next()["text"] == "more"


def test_logs_keep_colours_on_a_terminal_and_no_other_control(daemon):
    (daemon.dir / "text").write_text(f"\x1b[31mred\tx\ry{HOSTILE}end\r\n")
    daemon.start("[child a]\nshell = cat @DIR@/text; exec sleep 1000\n")
    wait_logged(daemon, "end")
    piped = daemon.ctl("logs", text=False).stdout.decode()
    assert piped.startswith("a | red\tx\\x0dy\\x1b]0;") and piped.endswith("end\n")
    assert is_inert(piped)
    shown = on_terminal("-s", daemon.socket, "logs")
    assert re.match(r"\x1b\[3\dma\x1b\[0m \| \x1b\[31mred", shown) and shown.endswith("\x1b[0m\n")
    assert is_inert(re.sub(r"\x1b\[\d+m", "", shown))
    exact = daemon.ctl("logs", "--json").stdout
    assert is_inert(exact) and HOSTILE in json.loads(exact)["text"]


def test_text_from_children_and_clients_is_inert(daemon):
    daemon.start("[child idle]\ncommand = sleep 1000\n")
    name = f"job\n{HOSTILE}"
    daemon.call("publish", name=name, event="started")
    daemon.rpc.send("start-child", name="bad",
                    spec={"command": [f"/no/{HOSTILE}"], "restart": "temporary"})
    daemon.event("child-exited", "bad")
    for args in (["status"], ["health", "bad"], ["events", "--no-follow"], ["query", name],
                 ["start", "bad"], ["status", name], ["status", "--json"], ["stop-child", name]):
        result = daemon.ctl(*args)
        assert "title" in result.stdout + result.stderr, args
        assert is_inert(result.stdout + result.stderr), args


def test_the_proxy_answers_all_that_was_sent_before_its_input_ended(tree):
    request = '{"jsonrpc":"2.0","id":%d,"method":"admission","params":{"name":"job"}}\n'
    result = subprocess.run([SUPERVISECTL, "-s", tree.socket, "proxy"], timeout=PATIENCE, text=True,
                            input="".join(request % i for i in range(20000)), capture_output=True)
    assert result.returncode == 0
    assert [answer["id"] for answer in records(result.stdout)] == list(range(20000))
