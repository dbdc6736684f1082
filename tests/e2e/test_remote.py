"""-H, with a script in place of ssh that hands its words to a shell as sshd would."""
import json
import os
import signal

import pytest
from client_support import Stream, ctl, environment, records
from harness import BUILD, SUPERVISECTL, until, wait_gone

STAND_IN = f"""#!/bin/sh
cd "$(dirname "$0")"
echo "$*" >> calls
while [ "$1" = -o ]; do shift 2; done
host=$1
shift
echo $$ > "$host.pid"
if [ -e "$host.down" ]; then
    echo "ssh: connect to host $host port 22: Connection refused" >&2
    exit 255
fi
[ -e "$host.first" ] && . "./$host.first"
SUPERVISED_SOCKET=$PWD/$host/control.sock PATH={BUILD}:$PATH exec sh -c "exec $*"
"""
TREE = "[child db]\ncommand = sleep 1000\n"


class Fleet:
    def __init__(self, folder, new_daemon):
        self.dir, self.new_daemon = folder, new_daemon
        self.ssh = folder / "ssh"
        self.ssh.write_text(STAND_IN)
        self.ssh.chmod(0o755)
        self.env = environment(SUPERVISED_SSH=str(self.ssh))

    def add(self, host, text=TREE):
        (self.dir / host).mkdir(exist_ok=True)
        daemon = self.new_daemon(self.dir / host).start(text)
        daemon.reach("/")
        return daemon

    def ctl(self, *args):
        return ctl(*args, env=self.env)

    def stream(self, *args):
        return Stream(*args, env=self.env)

    def pid(self, host):
        path = self.dir / f"{host}.pid"
        return int(until(lambda: path.exists() and path.read_text(), f"ssh to {host}"))

    def cut(self, host):
        (self.dir / f"{host}.down").touch()
        os.kill(self.pid(host), signal.SIGKILL)

    def cut_after(self, host, text):
        """The next link breaks once it has passed an answer with this text."""
        (self.dir / f"{host}.first").write_text(
            f"rm {host}.first; touch {host}.down; exec 3<&0; mkfifo answers\n"
            f"{SUPERVISECTL} -s {host}/control.sock proxy <&3 3<&- > answers &\n"
            f"exec sed -u '/{text}/q' answers")

    def mend(self, host):
        (self.dir / f"{host}.down").unlink()

    def calls(self):
        path = self.dir / "calls"
        return path.read_text().splitlines() if path.exists() else []


@pytest.fixture
def fleet(scratch, new_daemon):
    return Fleet(scratch, new_daemon)


def test_a_command_runs_the_proxy_and_nothing_else(fleet):
    one = fleet.add("one")
    name = "$(touch pwned); -oProxyCommand=x"
    assert fleet.ctl("-H", "one", "publish", name, "started").stdout == "applied\n"
    assert one.call("query", name=name)["event"] == "started"
    assert fleet.calls() == ["one supervisectl proxy"]


@pytest.mark.parametrize("host", ["-oProxyCommand=x", "me@-oProxyCommand", "ssh://-x", "a b", "a;b",
                                  "$(id)", "`id`", "a\nb", "a'b", "ssh://%60id%60@a", ""])
def test_a_host_that_could_mean_more_is_refused(fleet, host):
    result = fleet.ctl("-H", host, "status")
    assert result.returncode == 2 and "is not a host" in result.stderr
    assert fleet.calls() == []


def test_a_socket_reaches_the_proxy_without_becoming_shell_code(fleet):
    folder = "it's $(touch pwned); `touch pwned` \\"
    daemon = fleet.add(folder)
    result = fleet.ctl("-H", "one", "-s", daemon.socket, "status", "--json")
    assert json.loads(result.stdout)["instance"] == daemon.call("status")["instance"]
    assert not (fleet.dir / "pwned").exists()


def test_the_local_childs_settings_do_not_travel(fleet):
    fleet.add("one")
    fleet.env.update(SUPERVISED_SOCKET=str(fleet.dir / "none"), SUPERVISED_NAME="db",
                     SUPERVISED_EPOCH="0")
    assert fleet.ctl("-H", "one", "admission").returncode == 2
    assert fleet.ctl("-H", "one", "admission", "db").stdout == "admitted\n"


def test_the_ssh_command_may_have_options(fleet):
    fleet.add("one")
    fleet.env["SUPERVISED_SSH"] += " -o 'Port 22'"
    assert fleet.ctl("-H", "one", "health").returncode == 0
    assert fleet.calls() == ["-o Port 22 one supervisectl proxy"]


def test_what_a_login_script_prints_is_passed_over(fleet):
    fleet.add("one")
    (fleet.dir / "one.first").write_text("echo 'Welcome {home}'; echo 42; printf 'no newline'")
    assert fleet.ctl("-H", "one", "health").stdout == "healthy\n"


def test_a_remote_query_is_marked(fleet):
    fleet.add("one")
    record = json.loads(fleet.ctl("-H", "one", "query", "db", "--json").stdout)
    assert (record["host"], record["stale"], record["event"]) == ("one", True, "running")


def test_several_hosts_make_one_table(fleet):
    pids = {host: str(fleet.add(host).row("db")["pid"]) for host in ("one", "another")}
    heading, *lines = fleet.ctl("-H", "one", "-H", "another", "-H", "one", "status").stdout.splitlines()
    assert heading.split()[:2] == ["HOST", "NAME"] and len(lines) == 4
    assert {words[0]: words[3] for words in map(str.split, lines) if words[1] == "db"} == pids


def test_each_record_of_several_hosts_has_its_host(fleet):
    fleet.add("one"), fleet.add("two")
    both = ("-H", "one", "-H", "two")
    results = records(fleet.ctl(*both, "status", "db", "--json").stdout)
    assert sorted((r["host"], r["nodes"][0]["host"]) for r in results) == [("one",) * 2, ("two",) * 2]
    results = records(fleet.ctl(*both, "admission", "db", "--json").stdout)
    assert {r["host"]: r["result"] for r in results} == {"one": "admitted", "two": "admitted"}
    assert sorted(fleet.ctl(*both, "health").stdout.splitlines()) == ["one: healthy", "two: healthy"]
    assert 'host="two"' in fleet.ctl(*both, "metrics").stdout


@pytest.mark.parametrize("first, cause", [
    ("echo 'ssh: \033[2JConnection refused' >&2; exit 255", "ssh: \\x1b[2JConnection refused"),
    ("exit 9", "ssh exited with code 9"),
    ("", "no daemon at"),
])
def test_a_host_that_fails_is_reported_beside_the_others(fleet, first, cause):
    fleet.add("one")
    (fleet.dir / "dead.first").write_text(first)
    result = fleet.ctl("-H", "dead", "-H", "one", "status")
    assert result.returncode == 4 and f"supervisectl: dead: {cause}" in result.stderr
    assert "db" in result.stdout
    assert fleet.ctl("-H", "dead", "events").returncode == 4


def test_a_missing_ssh_is_named(fleet):
    fleet.ssh.unlink()
    result = fleet.ctl("-H", "one", "status")
    assert result.returncode == 4 and f"cannot run {fleet.ssh}" in result.stderr


def test_a_slow_host_delays_no_other(fleet):
    fleet.add("one"), fleet.add("slow")
    os.mkfifo(fleet.dir / "gate")
    (fleet.dir / "slow.first").write_text("cat gate")
    with fleet.stream("-H", "slow", "-H", "one", "status", "db") as status:
        assert [status.line().split()[0] for _ in range(2)] == ["HOST", "one"]
        (fleet.dir / "gate").write_text("")
        assert status.rest().split()[:2] == ["slow", "db"]
        assert status.wait() == 0


def test_a_link_that_falls_silent_is_replaced_and_a_quiet_one_is_not(fleet):
    daemons = {host: fleet.add(host) for host in ("one", "quiet")}
    with fleet.stream("-H", "one", "-H", "quiet", "events", "--json") as events:
        events.next(), events.next()
        frozen = fleet.pid("one")
        os.kill(frozen, signal.SIGSTOP)
        daemons["one"].kill("db")
        assert "does not answer" in events.next(type="losing-locality", host="one")["detail"]
        events.next(type="child-exited", host="one")
        wait_gone(frozen)
        assert [event["type"] for event in events.seen if event["host"] == "quiet"] == [
            "child-started"]


def test_events_resume_with_none_lost_or_doubled(fleet):
    one = fleet.add("one")
    with fleet.stream("-H", "one", "events", "--json") as events:
        events.next(seq=1)
        for _ in range(2):
            fleet.cut("one")
            events.next(type="losing-locality", host="one")
            one.call("restart", name="db")
            tries = len(fleet.calls())
            until(lambda: len(fleet.calls()) > tries, "another try")
            fleet.mend("one")
            events.next(type="child-started")
        assert [event.get("seq", event["type"]) for event in events.seen] == [
            1, "losing-locality", "reconnected", 2, 3, "losing-locality", "reconnected", 4, 5]


def test_what_the_history_dropped_meanwhile_is_a_gap(fleet):
    one = fleet.add("one", "[supervisor]\nevent-history = 2\n" + TREE)
    with fleet.stream("-H", "one", "events", "--json") as events:
        events.next(seq=1)
        fleet.cut("one")
        for _ in range(20):
            one.call("restart", name="db")
        fleet.mend("one")
        assert events.next(type="gap")["missed"] + 2 == events.next()["seq"]


def test_a_stream_that_has_had_no_event_yet_still_tells_what_it_missed(fleet):
    one = fleet.add("one", "[supervisor]\nevent-history = 20\n" + TREE +
                    "[child rare]\ncommand = sleep 1000\nautostart = no\n")
    fleet.cut_after("one", '"since":0,')
    with fleet.stream("-H", "one", "events", "rare", "--json") as events:
        events.next(type="losing-locality")
        one.call("start", name="rare")
        for _ in range(10):
            one.call("restart", name="db")
        fleet.mend("one")
        assert events.next(type="gap")["missed"] == 2


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_restarted_daemon_is_noticed_and_read_from_its_start(fleet, number):
    one = fleet.add("one")
    one.call("restart", name="db")
    with fleet.stream("-H", "one", "events", "--since", "2", "--json") as events:
        assert events.next()["seq"] == 3
        one.process.send_signal(number)
        one.wait()
        events.next(type="losing-locality")
        instance = fleet.add("one").call("status")["instance"]
        assert events.next(type="daemon-restarted")["instance"] == instance
        assert events.next()["seq"] == 1


def test_a_host_that_was_down_at_first_joins_the_stream(fleet):
    fleet.add("one"), fleet.add("late")
    (fleet.dir / "late.down").touch()
    with fleet.stream("-H", "late", "-H", "one", "events", "--json") as events:
        assert {(e["host"], e["type"]) for e in (events.next(), events.next())} == {
            ("late", "losing-locality"), ("one", "child-started")}
        fleet.mend("late")
        events.next(host="late", seq=1)


def test_an_observer_resumes_without_repeating_and_ends_with_its_target(fleet):
    one = fleet.add("one")
    one.call("publish", name="job", event="started")
    with fleet.stream("-H", "one", "observe", "job", "--json") as observer:
        observer.next(event="started")
        fleet.cut("one")
        observer.next(event="losing-locality", name="job", host="one")
        fleet.mend("one")
        observer.next(type="reconnected")
        one.call("publish", name="job", event="completed")
        assert observer.next()["event"] == "completed"
        one.call("remove-target", name="job")
        assert observer.wait() == 0


def test_logs_resume_with_no_line_lost_or_doubled(fleet):
    os.mkfifo(fleet.dir / "words")
    one = fleet.add("one", f"[child a]\nshell = exec cat 0<> {fleet.dir}/words\n")

    def say(text):
        (fleet.dir / "words").write_text(text)
        until(lambda: one.ctl("logs", "-n1").stdout.split()[-1:] == text.split()[-1:], text)

    say("old\nsame\nsame\n")
    with fleet.stream("-H", "one", "logs", "-f", "-n2", "--json") as logs:
        logs.next(), logs.next()
        fleet.cut("one")
        say("same\n1\n2\n3\n")
        fleet.mend("one")
        logs.next(text="3")
        assert [line["text"] for line in logs.seen if "text" in line] == [
            "same", "same", "same", "1", "2", "3"]


def test_lines_that_were_pushed_out_meanwhile_are_a_gap(fleet):
    one = fleet.add("one", "[child a]\nshell = echo first; exec sleep 1000\n")
    with fleet.stream("-H", "one", "logs", "-f") as logs:
        assert logs.line().endswith("a | first")
        fleet.cut("one")
        one.call("start-child", name="b", spec={"shell": "seq 100000", "ready": "exit"})
        one.call("await", name="b")
        fleet.mend("one")
        assert "losing-locality" in logs.line() and "reconnected" in logs.line()
        assert logs.line().split()[-3:] == ["gap", "some", "missed"]
        assert "b | " in logs.line()


def test_logs_that_began_with_no_line_resume_from_that_moment(fleet):
    os.mkfifo(fleet.dir / "words")
    one = fleet.add("one", f"[child a]\nshell = echo old; exec cat 0<> {fleet.dir}/words\n")
    until(lambda: "old" in one.ctl("logs").stdout, "the old line")
    fleet.cut_after("one", '"offset"')
    with fleet.stream("-H", "one", "logs", "-f", "-n0", "--json") as logs:
        logs.next(type="losing-locality")
        (fleet.dir / "words").write_text("new\n")
        until(lambda: "new" in one.ctl("logs").stdout, "the new line")
        fleet.mend("one")
        assert logs.next(name="a")["text"] == "new"


def test_ssh_does_not_outlive_a_killed_client(fleet):
    (fleet.dir / "one.first").write_text("exec sleep 1000")
    with fleet.stream("-H", "one", "events"):
        pid = fleet.pid("one")
    wait_gone(pid)
