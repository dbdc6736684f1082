"""Helpers for tests of readiness, health checks and held sockets."""
import os
import socket
import threading
from pathlib import Path

from harness import PATIENCE, until

IDLE = "sleep 1000"


def environment(pid):
    """The environment of a child, once it has become its own program."""

    def read():
        entries = Path(f"/proc/{pid}/environ").read_bytes().decode(errors="replace").split("\0")
        found = dict(entry.split("=", 1) for entry in entries if "=" in entry)
        return "SUPERVISED_EPOCH" in found and found

    return until(read, f"the exec of {pid}")


def pid_of(daemon, name):
    return until(lambda: daemon.row(name).get("pid"), f"a pid for {name}")


def notify_address(daemon, name):
    return environment(pid_of(daemon, name))["NOTIFY_SOCKET"]


def notify(address, message, fds=()):
    """Sends one message, and returns once the daemon has handled it."""
    done, barrier = os.pipe()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, open(done, "rb") as closed:
        sender.settimeout(PATIENCE)
        sender.connect(address.replace("@", "\0", 1))
        socket.send_fds(sender, [message], [*fds, barrier])
        os.close(barrier)
        closed.read()


def wait_detail(daemon, name, part):
    """The node's row, once its detail holds `part`."""
    return until(
        lambda: part in (row := daemon.row(name)).get("detail", "") and row,
        f"{part!r} in the detail of {name}",
    )


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


class Server:
    """Sends `reply` to each request on a loopback port; None keeps the client waiting."""

    def __init__(self, reply=b"", family=socket.AF_INET):
        self.reply = reply
        self.close_after_reply = True
        self.requests = []
        self.errors = []
        self.clients = []
        self.socket = socket.socket(family)
        self.socket.bind(("127.0.0.1" if family == socket.AF_INET else "::1", 0))
        self.port = self.socket.getsockname()[1]
        self.thread = threading.Thread(target=self.serve, daemon=True)

    def listen(self):
        self.socket.listen()
        self.thread.start()
        return self

    def serve(self):
        while True:
            try:
                client, _ = self.socket.accept()
            except OSError:
                return
            self.clients.append(client)
            try:
                request, reply = client.recv(65536), self.reply
                self.requests.append(request)
                if reply:
                    client.sendall(reply)
                if reply is not None and self.close_after_reply:
                    client.close()
            except OSError as error:
                self.errors.append(error)

    def wait_requests(self, more):
        wanted = len(self.requests) + more
        until(lambda: len(self.requests) >= wanted, f"{more} more requests")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.thread.is_alive():
            self.socket.shutdown(socket.SHUT_RDWR)
            self.thread.join()
        for each in [self.socket, *self.clients]:
            each.close()


def has_ipv6():
    try:
        with socket.socket(socket.AF_INET6) as probe:
            probe.bind(("::1", 0))
        return True
    except OSError:
        return False
