"""Sockets that the daemon holds for its children."""
import os
import pwd
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from harness import PATIENCE, fixture_program, free_port, needs_root, program
from services import IDLE, Server, environment, has_ipv6

GREETER = f"command = {fixture_program('greeter')}\nready = notify"


def tree(*addresses, name="web", keys=GREETER):
    return f"[child {name}]\n{keys}\n" + "".join(f"listen = {each}\n" for each in addresses)


def connect(address, family=socket.AF_INET, kind=socket.SOCK_STREAM):
    client = socket.socket(family, kind)
    client.settimeout(PATIENCE)
    try:
        client.connect(("127.0.0.1", address) if isinstance(address, int) else address)
    except OSError:
        client.close()
        raise
    return client


def connect_unix(path):
    return connect(str(path), socket.AF_UNIX)


def greeting(client):
    """The pid that answers, and the descriptor that it was reached on."""
    with client:
        if client.type == socket.SOCK_DGRAM:
            client.send(b"?")
        return tuple(int(word) for word in client.recv(64).split())


def test_sockets_are_passed_in_file_order(daemon):
    port = free_port()
    daemon.start(tree(f"udp 127.0.0.1:{port}", "unix web.sock", f"tcp 127.0.0.1:{port}"))
    pid = daemon.reach("web")["pid"]
    assert greeting(connect(port, kind=socket.SOCK_DGRAM)) == (pid, 3)
    assert greeting(connect_unix(daemon.dir / "web.sock")) == (pid, 4)
    assert greeting(connect(port)) == (pid, 5)


@pytest.mark.skipif(not has_ipv6(), reason="needs IPv6 on loopback")
def test_one_port_can_be_held_in_both_families(daemon):
    port = free_port()
    pid = daemon.start(tree(f"tcp 127.0.0.1:{port}", f"tcp [::1]:{port}")).reach("web")["pid"]
    assert greeting(connect(port)) == (pid, 3)
    assert greeting(connect(("::1", port), socket.AF_INET6)) == (pid, 4)


def test_no_other_child_gets_the_socket(daemon):
    daemon.start(tree("unix web.sock") + f"[child other]\ncommand = {IDLE}\n")
    pid = daemon.reach("other")["pid"]
    assert "LISTEN_FDS" not in environment(pid)
    assert not os.path.exists(f"/proc/{pid}/fd/4")


def test_a_client_waits_through_a_crash_and_a_stop(daemon):
    port = free_port()
    daemon.start(tree(f"tcp 127.0.0.1:{port}")).reach("web")
    daemon.kill("web")
    daemon.event("child-exited", "web")
    assert greeting(connect(port))[0] == daemon.event("child-restarted", "web")["pid"]

    daemon.call("stop", name="web")
    waiting = connect(port)
    daemon.call("start", name="web")
    assert greeting(waiting)[0] == daemon.row("web")["pid"]


@pytest.mark.parametrize("name", ["web", "renamed"])
def test_a_client_waits_through_a_reload_and_a_move_to_another_child(daemon, name):
    port = free_port()
    daemon.start(tree(f"tcp 127.0.0.1:{port}", keys=f"command = {IDLE}")).reach("web")
    waiting = connect(port)
    daemon.configure(tree(f"TCP localhost:{port}", name=name))
    daemon.call("reload")
    assert greeting(waiting)[0] == daemon.reach(name)["pid"]


@needs_root
def test_a_reload_may_widen_an_address_on_the_same_port(daemon):
    own_network = [program("unshare"), "--net"]
    if subprocess.run([*own_network, "true"]).returncode != 0:
        pytest.skip("needs a network namespace")
    wrapper = [*own_network, "sh", "-c", f'{program("ip")} link set lo up && exec "$@"', "-"]
    daemon.start(tree("tcp 127.0.0.1:80"), wrapper=wrapper).reach("web")
    daemon.configure(tree("tcp 0.0.0.0:80"))
    daemon.call("reload")
    sockets = Path(f"/proc/{daemon.reach('web')['pid']}/net/tcp").read_text().splitlines()[1:]
    assert [line.split()[1] for line in sockets] == ["00000000:0050"]


def test_a_socket_that_nobody_names_any_more_is_closed(daemon):
    port = free_port()
    daemon.start(tree(f"tcp 127.0.0.1:{port}", "unix web.sock")).reach("web")
    daemon.configure(tree())
    daemon.call("reload")
    daemon.reach("web")
    assert not (daemon.dir / "web.sock").exists()
    with pytest.raises(ConnectionRefusedError):
        connect(port)


def test_a_dynamic_childs_socket_goes_with_it(daemon):
    port = free_port()
    spec = {"command": fixture_program("greeter"), "listen": f"tcp 127.0.0.1:{port}"}
    row = daemon.start(tree()).call("start-child", name="extra", spec=spec)
    assert greeting(connect(port))[0] == daemon.row(row["name"])["pid"]
    daemon.call("stop-child", name="extra")
    with pytest.raises(ConnectionRefusedError):
        connect(port)


def test_a_dry_run_keeps_no_socket(daemon):
    daemon.start(tree()).configure(tree("unix web.sock"))
    assert daemon.call("reload", dry_run=True)["restarted"] == ["web"]
    assert not (daemon.dir / "web.sock").exists()


@pytest.mark.parametrize("protocol, kind", [("tcp", socket.SOCK_STREAM), ("udp", socket.SOCK_DGRAM)])
def test_a_busy_port_is_named_and_nothing_starts(daemon, protocol, kind):
    with socket.socket(type=kind) as other:
        other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        other.bind(("127.0.0.1", 0))
        if protocol == "tcp":
            other.listen()
        address = f"{protocol} 127.0.0.1:{other.getsockname()[1]}"
        daemon.launch("[child first]\nshell = touch @DIR@/ran\n" + tree(address))
        assert daemon.wait() != 0
    assert f"{address}: Address already in use" in daemon.text("stderr")
    assert not (daemon.dir / "ran").exists()


def test_a_busy_port_refuses_a_reload_and_changes_nothing(daemon):
    pid = daemon.start(tree("unix old.sock")).reach("web")["pid"]
    with Server().listen() as other:
        daemon.configure(tree("unix new.sock", f"tcp 127.0.0.1:{other.port}"))
        assert str(other.port) in daemon.rpc.refusal("reload").message
    assert greeting(connect_unix(daemon.dir / "old.sock"))[0] == pid
    assert not (daemon.dir / "new.sock").exists()


def test_a_stale_socket_file_is_replaced_and_removed_at_exit(daemon):
    path = daemon.dir / "web.sock"
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    pid = daemon.start(tree("unix web.sock")).reach("web")["pid"]
    assert greeting(connect_unix(path))[0] == pid
    assert daemon.stop() == 0 and not path.exists()


def test_a_live_socket_file_is_left_alone(daemon):
    path = daemon.dir / "web.sock"
    with socket.socket(socket.AF_UNIX) as live:
        live.bind(str(path))
        live.listen()
        assert daemon.launch(tree("unix web.sock")).wait() != 0
        connect_unix(path).close()
    assert "web.sock: Address already in use" in daemon.text("stderr")


def test_another_kind_of_file_is_left_alone(daemon):
    (daemon.dir / "web.sock").write_text("precious")
    assert daemon.launch(tree("unix web.sock")).wait() != 0
    assert "not a socket" in daemon.text("stderr") and daemon.text("web.sock") == "precious"


def test_a_socket_file_that_was_removed_is_back_for_the_next_run(daemon):
    daemon.start(tree("unix run/deep/web.sock")).reach("web")
    path = daemon.dir / "run/deep/web.sock"
    path.unlink()
    daemon.call("restart", name="web")
    assert greeting(connect_unix(path))[0] == daemon.row("web")["pid"]


@pytest.mark.parametrize("kind", ["tcp", "udp", "unix"])
def test_a_socket_that_a_run_shut_down_works_again_for_the_next(daemon, kind):
    port = free_port()
    address = "unix web.sock" if kind == "unix" else f"{kind} 127.0.0.1:{port}"
    spoil = f"{sys.executable} -c 'import socket; socket.socket(fileno=3).shutdown(2)'"
    script = f"mkdir @DIR@/once && exec {spoil}; exec {fixture_program('greeter')}"
    daemon.start(tree(address, keys=f"shell = {script}\nready = notify"))
    pid = daemon.reach("web")["pid"]
    if kind == "unix":
        client = connect_unix(daemon.dir / "web.sock")
    else:
        client = connect(port, kind=socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM)
    assert greeting(client)[0] == pid


def test_a_socket_files_mode_follows_the_umask_key(daemon):
    daemon.start(tree("unix web.sock")).reach("web")
    assert stat.S_IMODE((daemon.dir / "web.sock").stat().st_mode) == 0o660
    daemon.configure(tree("unix web.sock") + "umask = 000\n")
    daemon.call("reload")
    daemon.reach("web")
    assert stat.S_IMODE((daemon.dir / "web.sock").stat().st_mode) == 0o666


@needs_root
def test_a_socket_file_belongs_to_the_childs_user(daemon):
    daemon.start(tree("unix web.sock", keys=f"command = {IDLE}\nuser = nobody")).reach("web")
    file, user = (daemon.dir / "web.sock").stat(), pwd.getpwnam("nobody")
    assert (file.st_uid, file.st_gid) == (user.pw_uid, user.pw_gid)


@needs_root
def test_a_link_in_the_sockets_place_hands_nothing_over(daemon):
    daemon.start(tree("unix web.sock", keys=f"command = {IDLE}\nuser = nobody")).reach("web")
    (daemon.dir / "secret").touch()
    (daemon.dir / "web.sock").unlink()
    (daemon.dir / "web.sock").symlink_to("secret")
    assert "not a socket" in daemon.rpc.refusal("restart", name="web").message
    assert (daemon.dir / "secret").stat().st_uid == 0


@needs_root
def test_root_follows_no_link_that_another_user_could_have_planted(daemon):
    for name in ("theirs", "private"):
        (daemon.dir / name).mkdir()
    os.chown(daemon.dir / "theirs", 60001, 60001)
    (daemon.dir / "theirs/run").symlink_to("../private")
    assert daemon.launch(tree("unix theirs/run/web.sock")).wait() != 0
    assert "planted" in daemon.text("stderr") and not os.listdir(daemon.dir / "private")


@pytest.mark.parametrize("key", ["ready", "health"])
def test_a_probe_of_a_held_socket_is_an_error_that_points_to_notify(daemon, key):
    address = f"tcp 127.0.0.1:{free_port()}"
    assert daemon.launch(tree(address, keys=f"command = {IDLE}\n{key} = {address}")).wait() == 78
    assert "notify" in daemon.text("stderr") or "watchdog" in daemon.text("stderr")
