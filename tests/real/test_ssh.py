"""-H through OpenSSH: an sshd of our own on loopback, a key for each of two daemons."""
import getpass
import json
import os
import select
import socket
import subprocess
import threading

import pytest
from client_support import Stream, ctl, environment, records
from harness import BUILD, free_port, program, until

TREE = "[child db]\ncommand = sleep 1000\n"
HOSTS = ("one", "two")


class Cable:
    """Relays connections to a port, and can be cut."""

    def __init__(self, target):
        self.target = target
        self.server = socket.create_server(("127.0.0.1", 0))
        self.port = self.server.getsockname()[1]
        self.allowance = None  # bytes that may yet pass; None for any number
        self.open = True
        self.thread = threading.Thread(target=self.relay)
        self.thread.start()

    def relay(self):
        other = {}
        while self.open:
            for end in select.select([self.server, *other], [], [], 0.05)[0]:
                if end is self.server:
                    near = self.server.accept()[0]
                    other[near] = socket.create_connection(("127.0.0.1", self.target))
                    other[other[near]] = near
                elif end in other and not self.carry(end, other[end]):
                    other.pop(other[end]).close()
                    other.pop(end).close()
        for end in (self.server, *other):
            end.close()

    def carry(self, source, sink):
        try:
            data = source.recv(65536)
            if self.allowance is not None:
                data = data[:self.allowance]
                self.allowance -= len(data)
            sink.sendall(data)
        except OSError:
            return False
        return bool(data) and self.allowance != 0

    def close(self):
        self.open = False
        self.thread.join()


class Site:
    def __init__(self, folder, new_daemon, request):
        sshd, ssh, keygen = program("sshd"), program("ssh"), program("ssh-keygen")
        self.port = free_port()
        for key in ("host", "shell", *HOSTS):
            subprocess.run([keygen, "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        self.daemons = {host: new_daemon().start(TREE) for host in HOSTS}
        (folder / "authorized").write_text((folder / "shell.pub").read_text() + "".join(
            f'command="supervisectl -s {daemon.socket} proxy" {(folder / f"{host}.pub").read_text()}'
            for host, daemon in self.daemons.items()))
        (folder / "sshd.conf").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/authorized\nStrictModes no\nUsePAM no\nPermitUserRC no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            f"SetEnv PATH={BUILD}:/usr/bin:/bin HOME={folder}\n")
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # where sshd confines its unprivileged part
        log = folder / "sshd.log"
        log.touch()
        server = subprocess.Popen([sshd, "-D", "-f", folder / "sshd.conf", "-E", log])
        request.addfinalizer(lambda: (server.terminate(), server.wait()))
        until(lambda: "listening" in log.read_text() or server.poll() is not None, "sshd")
        assert server.poll() is None, log.read_text()
        self.cable = Cable(self.port)
        request.addfinalizer(self.cable.close)

        (folder / "known").write_text("site " + (folder / "host.pub").read_text())
        (folder / "ssh.conf").write_text(
            f"Host one\nPort {self.cable.port}\nHost dead\nPort {free_port()}\n"
            f"Host *\nHostName 127.0.0.1\nPort {self.port}\nUser {getpass.getuser()}\n"
            f"IdentityFile {folder}/%n\nIdentitiesOnly yes\nIdentityAgent none\nBatchMode yes\n"
            f"HostKeyAlias site\nUserKnownHostsFile {folder}/known\nKexAlgorithms curve25519-sha256\n")
        self.env = environment(SUPERVISED_SSH=f"{ssh} -F {folder}/ssh.conf")
        for daemon in self.daemons.values():
            daemon.reach("/")

        tried = ctl("-H", "shell", "-s", self.daemons["one"].socket, "health", env=self.env)
        if tried.returncode and "not allowed because" in log.read_text():
            pytest.skip("needs an account that sshd lets in")


@pytest.fixture
def site(scratch, new_daemon, request):
    return Site(scratch, new_daemon, request)


def test_two_hosts_answer_and_a_dead_one_is_reported(site):
    result = ctl("-H", "dead", "-H", "one", "-H", "two", "status", "--json", env=site.env)
    assert {answer["host"]: answer["instance"] for answer in records(result.stdout)} == {
        host: daemon.call("status")["instance"] for host, daemon in site.daemons.items()}
    assert result.returncode == 4
    assert "supervisectl: dead: " in result.stderr and "Connection refused" in result.stderr


def test_a_socket_passes_the_login_shell_but_not_a_forced_command(site, scratch, new_daemon):
    folder = scratch / "it's $(touch $HOME); x"
    folder.mkdir()
    third = new_daemon(folder).start(TREE)
    for host, daemon in (("shell", third), ("two", site.daemons["two"])):
        result = ctl("-H", host, "-s", third.socket, "status", "--json", env=site.env)
        assert json.loads(result.stdout)["instance"] == daemon.call("status")["instance"]


def test_a_link_cut_in_mid_stream_loses_and_doubles_nothing(site):
    def restart_both(times):
        for _ in range(times):
            for daemon in site.daemons.values():
                daemon.call("restart", name="db")

    def numbers(host):
        return [event["seq"] for event in events.seen if event["host"] == host and "seq" in event]

    def read_through(host, seq):
        while seq not in numbers(host):
            events.next()

    with Stream("-H", "one", "-H", "two", "events", "--json", env=site.env) as events:
        read_through("one", 1), read_through("two", 1)
        site.cable.allowance = 2500
        restart_both(25)
        events.next(host="one", type="losing-locality")
        assert len(numbers("one")) < 51
        restart_both(5)
        read_through("two", 61)
        site.cable.allowance = None
        restart_both(5)
        read_through("one", 71), read_through("two", 71)
        assert numbers("one") == numbers("two") == list(range(1, 72))
        assert [(event["host"], event["type"]) for event in events.seen if "seq" not in event] == [
            ("one", "losing-locality"), ("one", "reconnected")]
