"""Who may use the socket, with real uids and groups."""
import os
import re
import socket
import stat

import pytest

from harness import ROOT, Connection, needs_root

pytestmark = needs_root

USER, ADMINS, VIEWERS, OTHERS = 61000, 61001, 61002, 61003
CHILDREN = "[child a]\ncommand = sleep 1000\n[child w]\ncommand = sleep 1000\ninstances = 1\n"
GROUPS = f"[supervisor]\nadmin-group = {ADMINS}\nviewer-group = {VIEWERS}\n"

READS = {
    "status": {"usage": True}, "events": {}, "logs": {}, "query": {"name": "a"},
    "observe": {"name": "a"}, "await": {"name": "done"}, "admission": {"name": "a"},
    "observe-activity": {},
}
ENDS = {"unsubscribe": "events", "unobserve": "observe", "unobserve-activity": "observe-activity"}
CHANGES = {
    "stop": {"name": "a"}, "start": {"name": "a"}, "restart": {"name": "a"},
    "start-child": {"name": "b", "spec": {"command": "sleep 1000"}}, "stop-child": {"name": "b"},
    "signal": {"name": "a", "signal": "CONT"}, "scale": {"name": "w", "instances": 2},
    "reload": {}, "publish": {"name": "j", "event": "started"}, "remove-target": {"name": "j"},
    "shutdown": {},
}


def connect_as(daemon, gid, groups=()):
    """The kernel notes the credentials that a process has as it connects."""
    before = os.getegid(), os.getgroups()
    os.setgroups(groups)
    os.setegid(gid)
    os.seteuid(USER)
    try:
        daemon.connections.append(Connection(daemon.socket))
    finally:
        os.seteuid(0)
        os.setegid(before[0])
        os.setgroups(before[1])
    return daemon.connections[-1]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def read_everything(daemon, client):
    for event in ("started", "completed"):
        daemon.call("publish", name="done", event=event)
    results = {method: client.call(method, **params) for method, params in READS.items()}
    for method, opener in ENDS.items():
        client.call(method, subscription=results[opener]["subscription"])


def test_these_tests_cover_every_method():
    table = (ROOT / "supervised/control/methods.c").read_text()
    assert set(re.findall(r'\{ "([a-z-]+)", method_', table)) == {*READS, *ENDS, *CHANGES}


def test_with_no_group_only_the_owner_gets_in_whatever_the_modes(daemon):
    daemon.start(CHILDREN, umask=0)
    assert mode(daemon.socket) == 0o600
    with pytest.raises(PermissionError):
        connect_as(daemon, OTHERS)
    daemon.socket.chmod(0o666)
    assert connect_as(daemon, 0).read()["error"]["data"]["name"] == "denied"


def test_a_user_in_neither_group_is_turned_away(daemon):
    daemon.start(GROUPS + CHILDREN)
    stranger = connect_as(daemon, OTHERS, [OTHERS + 1])
    assert stranger.read()["error"]["code"] == 5101
    assert stranger.lines.read() == b""


@pytest.mark.parametrize("gid, groups", [(ADMINS, []), (VIEWERS, [*range(5000, 5300), ADMINS])])
def test_an_admin_may_call_every_method(daemon, gid, groups):
    daemon.start(GROUPS + CHILDREN).reach("/")
    admin = connect_as(daemon, gid, groups)
    read_everything(daemon, admin)
    for method, params in CHANGES.items():
        admin.call(method, **params)
    assert daemon.wait() == 0


@pytest.mark.parametrize("gid, groups", [(VIEWERS, []), (OTHERS, [VIEWERS])])
def test_a_viewer_may_call_only_what_changes_nothing(daemon, gid, groups):
    pid = daemon.start(GROUPS + CHILDREN).reach("a")["pid"]
    viewer = connect_as(daemon, gid, groups)
    read_everything(daemon, viewer)
    for method, params in CHANGES.items():
        assert viewer.refusal(method, **params).name == "denied"
    assert viewer.refusal("reload", dry_run=True).name == "denied"
    assert daemon.row("a")["pid"] == pid


def test_a_reload_changes_the_rights_of_clients_that_are_connected(daemon):
    daemon.start(GROUPS + CHILDREN)
    admin, viewer = connect_as(daemon, ADMINS), connect_as(daemon, VIEWERS)
    admin.call("status"), viewer.call("status")
    daemon.configure(f"[supervisor]\nviewer-group = {ADMINS}\n" + CHILDREN)
    daemon.call("reload")
    assert admin.refusal("stop", name="a").name == "denied"
    assert viewer.lines.read() == b""

    daemon.configure(CHILDREN)
    daemon.call("reload")
    assert mode(daemon.socket) == 0o600 and admin.lines.read() == b""


def test_viewers_cannot_use_up_the_connections(daemon):
    daemon.start(GROUPS + CHILDREN)
    viewers = [connect_as(daemon, VIEWERS) for _ in range(129)]
    assert viewers[-1].read()["error"]["data"]["name"] == "limit"
    assert viewers[-2].call("status") and daemon.connect().call("status")


def test_a_viewer_has_a_small_allowance(daemon):
    daemon.start(GROUPS + CHILDREN)
    viewer = connect_as(daemon, VIEWERS)
    for method in ("events", "logs", "observe-activity"):
        params = {"follow": True} if method == "logs" else {}
        handles = [viewer.call(method, **params)["subscription"] for _ in range(4)]
        assert viewer.refusal(method).name == "limit"
        for handle in handles:
            viewer.call("unsubscribe", subscription=handle)
    for i in range(32):
        viewer.call("observe", name=f"j{i}")
        viewer.send("await", name=f"j{i}")
    assert viewer.refusal("await", name="j").name == viewer.refusal("events").name == "limit"
    viewer.socket.sendall(b" " * 20_000)
    assert viewer.read()["error"]["data"]["name"] == "limit"


def test_viewers_that_do_not_read_cannot_use_up_the_memory(daemon):
    daemon.start(GROUPS + f"[child {'w' * 240}]\ncommand = true\ninstances = 20000\nautostart = no\n")
    viewers = [connect_as(daemon, VIEWERS) for _ in range(12)]
    for viewer in viewers:
        viewer.send("status")
    beginnings = [viewer.socket.recv(200, socket.MSG_PEEK) for viewer in viewers]
    assert any(b'"result"' in each for each in beginnings)
    assert any(b'"code":5102' in each for each in beginnings)
    assert len(daemon.call("status")["nodes"]) == 20_002
