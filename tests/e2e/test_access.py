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
    viewer.socket.sendall(f"{[0] * 64}\n{[0] * 65}\n".encode())
    assert len(viewer.read()) == 64 and "limit is 64" in viewer.read()["error"]["message"]
    viewer.socket.sendall(b" " * 20_000)
    assert viewer.read()["error"]["data"]["name"] == "limit"


def wide_tree(instances):
    return GROUPS + f"[child {'w' * 240}]\ncommand = true\ninstances = {instances}\nautostart = no\n"


@pytest.mark.parametrize("instances", [2000, 20_000], ids=["one-turn", "several-turns"])
@pytest.mark.parametrize("reads", [False, True], ids=["reads-nothing", "leaves-the-end"])
def test_viewers_that_do_not_read_cannot_use_up_the_memory(daemon, instances, reads):
    daemon.start(wide_tree(instances)).rpc.send("status")
    size = len(daemon.rpc.lines.readline())
    held = 0
    while True:
        viewer = connect_as(daemon, VIEWERS)
        viewer.send("status")
        if b'"result"' not in viewer.socket.recv(200, socket.MSG_PEEK):
            break
        held += size
        assert held < 64 << 20
        viewer.lines.read(size - 500_000 if reads else 0)
    assert held and viewer.read()["error"]["data"]["name"] == "limit"
    assert viewer.call("query", name="/")["event"] == "running"
    assert len(daemon.call("status")["nodes"]) == instances + 2


def test_viewers_take_no_room_from_the_owners_logs(daemon):
    daemon.start(GROUPS + CHILDREN)
    for _ in range(128):
        viewer = connect_as(daemon, VIEWERS)
        for _ in range(4):
            viewer.call("logs", name="a", follow=True)
    owner = daemon.connect()
    owner.call("logs", follow=True)
    daemon.call("start-child", name="b", spec={"shell": "seq 100000", "ready": "exit"})
    daemon.call("await", name="b")
    assert len(owner.through(text="100000")) == 100_000


def test_no_child_or_client_can_forge_a_line_in_the_daemons_log(daemon):
    forgery = "x\nsupervised: forged\r\x1b[2K\x9b"
    daemon.start(GROUPS + CHILDREN)
    admin = connect_as(daemon, ADMINS)
    specs = {
        "program": {"command": [f"/no/{forgery}"]},
        "folder": {"command": "true", "directory": f"/no/{forgery}"},
        "log": {"command": "true", "stdout": f"{daemon.file}/{forgery}"},
        "talker": {"command": ["sh", "-c", 'echo "$0" >&2; exit 1', forgery]},
    }
    for name, spec in specs.items():
        admin.send("start-child", name=name, spec={**spec, "restart": "temporary"})
        daemon.event("child-exited", name)
    assert admin.refusal("start-child", name=forgery, spec={"command": "true"}).code == 5090
    admin.call("publish", name=forgery, event="started")
    assert daemon.stop() == 0

    log = (daemon.dir / "stderr").read_bytes().decode()
    assert log.count("forged") == 3 and not re.search("[\r\x1b\x9b]", log)
    assert {line.split()[1] for line in log.splitlines() if "forged" in line} == {
        "program", "folder", "log"}
    assert all(line.startswith("talker | ") for line in daemon.text("stdout").split("\n")[:2])
