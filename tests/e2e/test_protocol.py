"""JSON-RPC on the control socket: framing, batches, params and the rows of `status`."""
import contextlib
import itertools
import json
import os
import re
import signal
import socket
import subprocess
from datetime import datetime, timezone
from pathlib import Path

import pytest

from harness import PATIENCE, ROOT, SUPERVISED, alive, fixture_program, program, until

TREE = """
[group app]
strategy = rest-for-one
[child app/db]
command = sleep 1000
env = PASSWORD=hunter2
[child app/web]
command = sleep 1000
[child gated]
command = sleep 1000
ready = notify
autostart = no
"""
MIB = 1 << 20


def request(method, id=None, **params):
    text = {"jsonrpc": "2.0", "method": method, "params": params}
    return text if id is None else {**text, "id": id}


def line(value):
    return json.dumps(value).encode() + b"\n"


def exchange(client, value):
    client.socket.sendall(value if isinstance(value, bytes) else line(value))
    return client.read()


def sockets_of(daemon):
    def target(fd):
        try:
            return str(fd.readlink())
        except FileNotFoundError:
            return ""

    return sum("socket:" in target(fd) for fd in Path(f"/proc/{daemon.process.pid}/fd").iterdir())


@pytest.fixture
def tree(daemon):
    daemon.start(TREE).reach("/")
    return daemon


def test_socat_gets_its_answer(tree):
    done = subprocess.run([program("socat"), "-t", str(PATIENCE), "-", f"UNIX:{tree.socket}"],
                          input=line(request("stop", 1, name="app")), capture_output=True)
    assert json.loads(done.stdout) == {"jsonrpc": "2.0", "id": 1, "result": None}


def test_any_id_comes_back_as_it_was_sent(tree):
    for id in (0, -7, 2**62, 1.5, 'é"\n', None):
        answer = exchange(tree.rpc, {**request("admission", name="x"), "id": id})
        assert answer == {"jsonrpc": "2.0", "id": id, "result": "admitted"}


def test_a_malformed_request_gets_an_error_and_the_connection_goes_on(tree):
    for text, code in [
        (b"{", -32700),
        (b"status", -32700),
        (b'"\xff"', -32700),
        (b'{"jsonrpc":"2.0","method":"query","params":{"name":"a\\u0000b"}}', -32700),
        (b'{"jsonrpc":"2.0","method":"status","method":"shutdown"}', -32700),
        (b"[" * 100_000, -32700),
        (b"7", -32600),
        (b"[]", -32600),
        (b'{"method":"status"}', -32600),
        (b'{"jsonrpc":"2.0","method":7}', -32600),
        (b'{"jsonrpc":"2.0","method":"status","id":{}}', -32600),
        (b'{"jsonrpc":"2.0","method":"status","params":"app"}', -32600),
        (b'{"jsonrpc":"2.0","method":"reload","param":{"dry_run":true}}', -32600),
    ]:
        answer = exchange(tree.rpc, text + b"\n")
        assert (answer["id"], answer["error"]["code"]) == (None, code), text[:80]
        assert answer["error"]["message"] and answer["error"]["data"]["name"]
    assert tree.row("app")["state"] == "running"


def test_bad_params_are_named_with_a_hint(tree):
    for method, params, code, words in [
        ("statsu", {}, -32601, "did you mean `status`"),
        ("reload", {"dry-run": True}, -32602, "did you mean `dry_run`"),
        ("stop", {"name": "app", "xyzzy": 1}, -32602, "it takes `name`"),
        ("stop", {}, -32602, "needs the param `name`"),
        ("stop", {"name": ""}, -32602, "`name` must be"),
        ("query", {"name": "x" * 256}, 5102, "255"),
        ("admission", {"name": "x", "epoch": -1}, -32602, "`epoch` must be"),
        ("admission", {"name": "x", "epoch": 1.5}, -32602, "`epoch` must be"),
        ("events", {"follow": "no"}, -32602, "true or false"),
        ("publish", {"name": "x", "event": "startd"}, -32602, "started"),
        ("signal", {"name": "app/db", "signal": "TERMM"}, -32602, "TERMM"),
        ("signal", {"name": "app/db", "signal": 2**32 + 9}, -32602, "4294967305"),
        ("scale", {"name": "app", "instances": 2**32}, 5102, "100000"),
        ("start-child", {"name": "x", "kind": "grop"}, -32602, "group"),
        ("status", {"name": "app/bd"}, 5092, "app/bd"),
    ]:
        error = tree.rpc.refusal(method, **params)
        assert error.code == code and words in error.message, error


def test_params_may_be_positional_null_or_absent(tree):
    call = {"jsonrpc": "2.0", "id": 1, "method": "status"}
    assert len(exchange(tree.rpc, {**call, "params": ["app"]})["result"]["nodes"]) == 3
    for rest in ({}, {"params": []}, {"params": None}, {"params": {"name": None}}):
        assert len(exchange(tree.rpc, {**call, **rest})["result"]["nodes"]) == 5
    assert exchange(tree.rpc, {**call, "params": ["app", True, 3]})["error"]["code"] == -32602


def test_a_request_without_an_id_acts_and_is_never_answered(tree):
    silent = [request("publish", name="x", event="started"), request("nonsense"), request("stop")]
    tree.rpc.socket.sendall(b"".join(map(line, silent)) + line(silent))
    assert exchange(tree.rpc, request("query", 1, name="x"))["result"]["seq"] == 2


def test_requests_run_even_if_their_sender_has_gone(tree):
    client = tree.connect()
    client.socket.sendall(line(request("publish", 1, name="x", event="started")) * 3000)
    client.close()
    until(lambda: tree.call("query", name="x")["seq"] == 3000, "every publication")


def test_a_batch_is_answered_as_one_line_once_all_of_it_is_done(tree):
    batch = [request("await", 1, name="x"), 7, request("nonsense", 2), request("query", name="x"),
             request("observe", 3, name="x")]
    tree.rpc.socket.sendall(line(batch))
    assert exchange(tree.rpc, request("publish", 4, name="x", event="started"))["id"] == 4
    tree.events.call("publish", name="x", event="completed")

    answers = {answer["id"]: answer for answer in tree.rpc.read()}
    assert set(answers) == {1, None, 2, 3}
    assert answers[1]["result"]["event"] == "completed"
    assert [answers[id]["error"]["code"] for id in (None, 2)] == [-32600, -32601]
    assert tree.rpc.next(event="completed")["subscription"] == answers[3]["result"]["subscription"]


def test_a_stream_waits_for_its_own_batch_only_and_may_be_ended_meanwhile(tree):
    client = tree.connect()
    handle = client.call("observe", name="idle")["subscription"]
    client.socket.sendall(
        line([request("await", 1, name="x"), request("observe", 2, name="app/db"),
              request("observe", 3, name="app")])
        + line([request("observe", 4, name="app/web")]))
    (second,) = client.read()
    assert client.read()["params"]["name"] == "app/web"
    step = (second["result"]["subscription"] - handle) // 3
    client.call("unobserve", subscription=handle + step)

    tree.call("publish", name="x", event="started")
    tree.call("publish", name="x", event="failed")
    assert len(client.read()) == 3
    assert client.read()["params"]["name"] == "app"


def test_a_slow_request_delays_no_other(tree):
    slow = tree.rpc.send("start", name="gated")
    until(lambda: "pid" in tree.row("gated"), "its spawn")
    assert slow not in tree.rpc.answers
    tree.call("publish", name="gated", event="running")
    assert tree.rpc.answer(slow) is None


def test_a_long_pipeline_may_be_written_before_any_answer_is_read(tree):
    count = 30_000
    tree.rpc.socket.sendall(b"".join(line(request("query", i, name="x")) for i in range(count)))
    assert [tree.rpc.read()["id"] for _ in range(count)] == list(range(count))


def test_a_client_that_half_closes_gets_its_answers_and_then_the_end(tree):
    client = tree.connect()
    client.socket.sendall(b"\r\n" + line(request("await", 1, name="x")).strip())
    client.socket.shutdown(socket.SHUT_WR)
    tree.call("publish", name="x", event="started")
    tree.call("publish", name="x", event="failed")
    assert client.read()["result"]["event"] == "failed"
    assert client.lines.read() == b""


def test_a_client_that_half_closes_and_later_goes_is_let_go(tree):
    before = sockets_of(tree)
    client = tree.connect()
    client.call("observe", name="x")
    client.socket.shutdown(socket.SHUT_WR)
    tree.call("publish", name="x", event="started")
    client.next(event="started")
    client.close()
    until(lambda: sockets_of(tree) == before, "the connection to be closed")


def test_a_request_may_be_one_mebibyte_and_no_more(tree):
    text = line(request("admission", 1, name="x")).strip()
    assert exchange(tree.rpc, text.ljust(MIB) + b"\n")["result"] == "admitted"
    assert exchange(tree.rpc, text.ljust(MIB + 1))["error"]["data"]["name"] == "limit"
    tree.rpc.socket.sendall(b"x" * 3 * MIB + b"\n")
    assert exchange(tree.rpc, text + b"\n")["result"] == "admitted"


def test_a_client_that_never_reads_is_made_to_wait_and_others_are_not(tree):
    client = tree.connect()
    client.socket.settimeout(1)
    with pytest.raises(TimeoutError):
        for _ in range(200):
            client.socket.sendall(line(request("status", 1)) * 1000)
    old = tree.kill("app/web")
    assert tree.event("child-restarted", "app/web")["pid"] != old


def test_any_one_allocation_may_fail_and_costs_at_most_that_connection(daemon):
    if b"libasan" in Path(SUPERVISED).read_bytes():
        pytest.skip("the sanitizer has its own allocator")
    daemon.start(TREE, env={**os.environ, "LD_PRELOAD": fixture_program("libfailonce")}).reach("/")
    name = "j" * 200
    calls = line([request("events", "e", follow=False), request("await", 1.5, name="app", epoch=0)])
    for method, params in [("observe-activity", {}), ("observe", {"name": name}),
                           ("publish", {"name": name, "event": "started"}), ("status", {}),
                           ("remove-target", {"name": name}), ("stop", {"name": "gated"})]:
        calls += line(request(method, 10**17, **params))

    for number in itertools.count(1):
        client = daemon.connect()
        client.socket.sendall(line(request("query", name=f"fail-allocation {number}")) + calls)
        with contextlib.suppress(EOFError, ConnectionResetError):
            for _ in calls.splitlines():
                while "method" in client.read():
                    pass
        client.close()
        assert daemon.call("admission", name="fail-allocation 0") == "admitted"
        if "no allocation failed" in daemon.text("stderr"):
            break
    assert number > 100 and daemon.row("app/db")["epoch"] == 1


def test_status_has_a_row_for_each_node_in_start_order(tree):
    tree.kill("app/web")
    tree.event("child-restarted", "app/web")
    tree.reach("app/web")
    status = tree.call("status")
    root, app, db, web, gated = status["nodes"]
    common = {"name", "kind", "state", "attempts", "epoch", "since", "age_ms"}

    assert [row["name"] for row in status["nodes"]] == ["/", "app", "app/db", "app/web", "gated"]
    assert re.fullmatch("[0-9a-f]{32}", status["instance"]) and "hunter2" not in json.dumps(status)
    assert set(db) == common | {"pid"} and alive(db["pid"])
    assert set(gated) - {"detail"} == common and gated["state"] == "stopped"
    assert (root["kind"], app["strategy"], app["restarts_in_window"]) == ("group", "rest-for-one", 1)
    assert (web["epoch"], web["last_exit"]) == (2, {"reason": "failed", "signal": 9})
    since = datetime.strptime(db["since"], "%Y-%m-%dT%H:%M:%S.%f%z")
    assert 0 <= (datetime.now(timezone.utc) - since).total_seconds() < PATIENCE


def test_status_adds_usage_when_asked(tree):
    rows = {row["name"]: row for row in tree.call("status", usage=True)["nodes"]}
    assert rows["app/db"]["memory_bytes"] > 0 and rows["app/db"]["cpu_ms"] >= 0
    assert (rows["app/db"]["restarts"], rows["app/db"]["lost_log_bytes"]) == (0, 0)
    assert rows["app"]["give_ups"] == 0 and "memory_bytes" not in rows["gated"]


def test_status_of_a_large_tree_is_whole_and_keeps_its_place_in_a_pipeline(daemon):
    daemon.start("[child w]\ncommand = sleep 1000\ninstances = 9000\nautostart = no\n")
    first, second = daemon.rpc.send("status", name="w"), daemon.rpc.send("stop-child", name="w")
    names = [row["name"] for row in daemon.rpc.answer(first)["nodes"]]
    assert names == ["w"] + [f"w/{i}" for i in range(9000)]
    assert daemon.rpc.answer(second) is True


def test_logs_answers_with_the_offset_that_parts_old_lines_from_new(daemon):
    daemon.start("[child a]\nshell = echo hello; exec sleep 1000\n").wait_text("stdout", "hello")
    offset = daemon.call("logs", follow=True)["offset"]
    daemon.call("restart", name="a")
    assert daemon.rpc.next(epoch=1)["offset"] < offset <= daemon.rpc.next(epoch=2)["offset"]


def test_a_failed_start_names_the_culprit(daemon):
    daemon.start("[group g]\nautostart = no\n[child g/bad]\ncommand = false\nready = exit\n"
                 "restart = temporary\n")
    error = daemon.rpc.refusal("start", name="g")
    assert (error.code, error.data["node"]) == (5100, "g/bad")


def test_start_child_answers_with_the_row_and_stop_child_with_whether_it_was_there(tree):
    row = tree.call("start-child", name="app/job", spec={"command": ["sleep", "1000"]})
    assert row["name"] == "app/job" and alive(row["pid"])
    assert tree.rpc.refusal("start-child", name="app/job", spec={"command": "true"}).code == 5091
    assert tree.rpc.refusal("start-child", name="other", spec={"comand": "true"}).code == 5090
    assert [tree.call("stop-child", name="app/job") for _ in range(2)] == [True, False]
    assert not alive(row["pid"])


def test_a_signal_reaches_every_process_at_or_below_the_name(tree):
    tree.call("signal", name="app/web", signal=int(signal.SIGUSR1))
    assert tree.event("child-exited", "app/web")["signal"] == signal.SIGUSR1
    tree.event("child-restarted", "app/web")
    tree.call("signal", name="app", signal="sigstop")
    for name in ("app/db", "app/web"):
        stat = Path(f"/proc/{tree.row(name)['pid']}/stat")
        until(lambda: ") T " in stat.read_text(), f"{name} to be stopped")
    assert tree.rpc.refusal("signal", name="gated", signal="HUP").name == "closed"


def test_reload_tells_what_changes_and_why_or_every_error(tree):
    tree.configure(TREE.replace("hunter2", "other") + "[child new]\ncommand = sleep 1000\n")
    expected = {"added": ["new"], "removed": [], "restarted": ["app/db"], "updated": [],
                "keys": {"app/db": "env"}, "warnings": []}
    assert tree.call("reload", dry_run=True) == expected and "new" not in tree.rows()
    assert tree.call("reload") == expected and "new" in tree.rows()

    tree.configure("[child a]\ncommand = true\nrestrat = no\nusr = x\n")
    error = tree.rpc.refusal("reload")
    assert error.name == "invalid-spec" and ":3:" in error.message and ":4:" in error.message


def test_shutdown_is_answered_and_so_is_every_call_in_progress(tree):
    assert tree.rpc.refusal("shutdown", action="reboot").name == "denied"
    tree.rpc.send("await", name="x", timeout_ms=0)
    assert tree.call("shutdown") is None
    assert tree.rpc.read()["error"]["data"]["name"] == "closed"
    assert tree.wait() == 0


def test_the_manual_has_every_method_and_error():
    manual = (ROOT / "man/supervised-protocol.7").read_text()
    table = (ROOT / "supervised/control/methods.c").read_text()
    methods = re.findall(r'\{ "([a-z-]+)", method_', table)
    errors = re.findall(r'\{ FAULT_\w+, "([a-z-]+)"', (ROOT / "common/fault.c").read_text())
    assert len(methods) >= 22 and len(errors) >= 16
    assert [name for name in methods if not re.search(rf"^\.It Ic {name}( |$)", manual, re.M)] == []
    assert [name for name in errors if f"Ta Li {name} " not in manual] == []


def test_a_brief_status_says_what_the_whole_one_does(daemon):
    daemon.start("[child up]\ncommand = sleep 1000\n[group g]\n[child g/bad]\ncommand = false\n"
                 "restart = temporary\n[child last]\ncommand = sleep 1000\n")
    daemon.reach("last")
    daemon.reach("g/bad", "stopped")
    whole = daemon.rows()
    brief = {name: (pid, *notes) for name, pid, _, *notes in daemon.call("status", brief=True)["nodes"]}
    assert list(brief) == list(whole)
    assert brief["up"] == (whole["up"]["pid"],) and brief["last"] == (whole["last"]["pid"],)
    assert brief["g"] == (0, {"strategy": "one-for-one", "restarts_in_window": 0})
    assert brief["g/bad"] == (0, {key: whole["g/bad"][key] for key in ("state", "last_exit", "detail")})
