"""Kills amid reloads, verbs, floods and unruly clients, with the daemon as PID 1 of a namespace.

CHAOS_KILLS sets the length of the run and CHAOS_SEED its choices; the kernel's timing still
varies. `pytest -s` shows the daemon's descriptors and memory after each round.
"""
import collections
import contextlib
import json
import os
import random
import select
import signal
import socket
import subprocess
import time

import pytest
from harness import PATIENCE, Refused, alive, descendants, fixture_program, program, until
from processes import KERNELS, descriptors_of, is_sanitized, preloading, status_of

KILLS = int(os.environ.get("CHAOS_KILLS", 600))
SEED = int(os.environ.get("CHAOS_SEED", 1))
ROUNDS = 4 if KILLS < 10_000 else 10
RECENT_LINES_KIB = 3072  # what is kept for `logs`, at most, for a tree of this size
KEPT_BUFFERS_KIB = 768
VICTIM = fixture_program("victim")
NAMES = ["/", "plain", "plain/0", "plain/3", "wrapped", "wrapped/1", "chain", "chain/first",
         "chain/gate", "chain/last", "all", "all/a", "all/inner", "all/inner/b", "probed", "dog",
         "loud", "loud/0", "extra", "guest", "chain/guest", "all/inner/guest"]


def tree(pick):
    """A file, in which pick() chooses among the variants of each part."""
    extra = f"[child extra]\ncommand = {VICTIM} wrapper\nlisten = unix @DIR@/extra"
    return f"""
        [supervisor]
        cgroup = no
        order = parallel
        directory = @DIR@
        backoff = none
        shutdown = 20s
        log-size = 1M
        log-keep = 1
        event-history = {pick([64, 16])}
        [child plain]
        command = {VICTIM} {pick(["", "orphan"])}
        instances = {pick([16, 12, 20])}
        listen = unix @DIR@/plain
        stdout = {pick(["@DIR@/shared.log", "null", "console"])}
        [child wrapped]
        command = {VICTIM} wrapper
        instances = {pick([6, 4])}
        stop-scope = {pick(["main", "all"])}
        [group chain]
        strategy = {pick(["rest-for-one", "one-for-one"])}
        order = {pick(["sequential", "parallel"])}
        [child chain/first]
        command = {VICTIM} wrapper stubborn
        shutdown = 20ms
        [child chain/gate]
        command = {VICTIM} notify {pick(["", "wrapper"])}
        ready = notify
        [child chain/last]
        command = {VICTIM} orphan
        stop-command = {pick(["false", "true"])}
        shutdown = 20ms
        [group all]
        strategy = one-for-all
        [child all/a]
        command = {VICTIM}
        backoff = exp
        backoff-base = 1ms
        backoff-cap = 10ms
        [group all/inner]
        max-restarts = {pick([1, 0])}
        [child all/inner/b]
        command = {VICTIM} wrapper
        [child probed]
        command = {VICTIM}
        ready = command true
        health = {pick(["command true", "command false", "unix @DIR@/nobody", "command sleep 9"])}
        health-interval = 200ms
        health-timeout = {pick(["20s", "10ms"])}
        health-failures = 1
        [child dog]
        command = {VICTIM} notify
        health = watchdog
        health-interval = {pick(["1h", "30ms"])}
        [child loud]
        command = {VICTIM} flood
        instances = 2
        stdout = @DIR@/{pick(["shared.log", "loud.log"])}
        log-format = {pick(["stamped", "json", "raw"])}
        {pick(["", extra, "[child extra]", "[group extra]"])}
    """


CALM = tree(lambda variants: variants[0])


def in_a_pid_namespace():
    wrapper = [program("unshare"), "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        wrapper.append("--map-root-user")
    trial = subprocess.run([*wrapper, "true"], capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"needs a PID namespace: {trial.stderr}")
    return wrapper


def reaches(handle, number):
    try:
        signal.pidfd_send_signal(handle, number)
    except ProcessLookupError:
        return False
    return True


class Chaos:
    def __init__(self, daemon, inbox):
        self.daemon, self.inbox = daemon, inbox
        self.pid = descendants(daemon.process.pid)[0]
        self.random = random.Random(SEED)
        self.victims = {}  # handle: role
        self.kills = collections.Counter()
        self.stalled = []
        self.operator = daemon.connect()
        self.pending = []

    def gather(self, seconds=0):
        """Takes in the processes that have announced themselves, and forgets the dead."""
        select.select([self.inbox], [], [], seconds)
        for handle in [each for each in self.victims if not reaches(each, 0)]:
            del self.victims[handle]
            os.close(handle)
        with contextlib.suppress(BlockingIOError):
            while True:
                role, (handle,), _, _ = socket.recv_fds(self.inbox, 300, 1)
                assert not role.startswith(b"double"), f"two copies at once: {role}"
                self.victims[handle] = role.decode()

    def kill(self):
        self.gather()
        deadline = time.monotonic() + 5
        while not self.victims:
            assert time.monotonic() < deadline, self.daemon.ctl("status").stdout
            self.send("start", name=self.random.choice(["/", "plain", "wrapped"]))
            self.gather(0.02)
        handle = self.random.choice(list(self.victims))
        role = self.victims.pop(handle)
        if reaches(handle, self.random.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGUSR2])):
            self.kills[role] += 1
        os.close(handle)

    def request(self):
        pick = self.random.choice
        name, job = pick(NAMES), f"job{self.random.randrange(8)}"
        guest = pick([each for each in NAMES if each.endswith("guest")])
        return pick([
            ("stop", {"name": name}),
            ("start", {"name": name}),
            ("start", {"name": name}),
            ("restart", {"name": name}),
            ("restart", {"name": pick(["plain", "wrapped", "loud"]), "rolling": True}),
            ("scale", {"name": "wrapped", "instances": self.random.randrange(1, 9)}),
            ("signal", {"name": name, "signal": pick(["HUP", "CONT"])}),
            ("start-child", {"name": guest, "spec": {"command": [VICTIM, "wrapper"]}}),
            ("stop-child", {"name": guest}),
            # The end of the root would be the end of the daemon.
            ("publish", {"name": pick(NAMES[1:]),
                         "event": pick(["failed", "completed", "running"])}),
            ("publish", {"name": job, "event": pick(["started", "completed"])}),
            ("remove-target", {"name": job}),
            ("await", {"name": pick([name, job]), "timeout_ms": 50}),
            ("status", {"usage": True}),
            ("reload", {"dry_run": pick([True, False])}),
        ])

    def send(self, method, **params):
        self.pending.append(self.operator.send(method, **params))

    def verb(self):
        method, params = self.request()
        self.send(method, **params)

    def configure(self, text):
        """At one stroke, as an earlier reload may be reading the file."""
        draft = self.daemon.dir / "draft"
        draft.write_text(text.replace("@DIR@", str(self.daemon.dir)))
        draft.replace(self.daemon.file)

    def reload(self):
        self.configure(tree(self.random.choice))
        if self.random.random() < 0.3:
            os.kill(self.pid, self.random.choice([signal.SIGHUP, signal.SIGUSR1]))
        else:
            self.send("reload")

    def unruly_client(self):
        """Asks for much, reads nothing, and stops at any byte; then vanishes, now or later."""
        name = self.random.choice(NAMES)
        calls = [("events", {}), ("logs", {"follow": True}), ("logs", {"name": name}),
                 ("observe", {"name": name}), ("observe-activity", {}), self.request(),
                 ("await", {"name": "never", "timeout_ms": 0})]
        requests = [{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
                    for method, params in self.random.sample(calls, 4)]
        text = "".join(json.dumps(each) + "\n" for each in [*requests[:2], requests[2:]])
        client = socket.socket(socket.AF_UNIX)
        client.connect(str(self.daemon.socket))
        client.sendall(text.encode()[:self.random.randrange(2 * len(text))])
        if self.random.random() < 0.3:
            client.shutdown(self.random.choice([socket.SHUT_RD, socket.SHUT_WR]))
        self.stalled.append(client)
        if len(self.stalled) > 8:
            self.stalled.pop(self.random.choice([0, 4, -1])).close()

    def wait(self, probe, what):
        """As until(), while no victim is kept waiting to announce itself."""
        try:
            return until(lambda: self.gather() or probe(), what)
        except AssertionError:
            print(descriptors_of(self.pid), self.daemon.ctl("status").stdout)
            raise

    def storm(self, kills):
        goal = self.kills.total() + kills
        while self.kills.total() < goal:
            self.random.choices([self.kill, self.verb, self.reload, self.unruly_client],
                                [40, 4, 1, 2])[0]()
            if len(self.pending) > 40:
                self.collect_answers()

    def collect_answers(self):
        """Every request is answered, and only once."""
        def answered():
            self.operator.call("query", name="/")
            return all(request in self.operator.answers for request in self.pending)

        self.wait(answered, "an answer to every request")
        for request in self.pending:
            with contextlib.suppress(Refused):
                self.operator.answer(request)
        self.pending.clear()
        assert not self.operator.answers

    def do(self, method, **params):
        self.send(method, **params)
        self.collect_answers()

    def whole(self):
        """Whether all nodes run, and each process is alive and in the session of one of them."""
        rows = self.daemon.rows().values()
        try:
            sessions = {int(status_of(pid)["NSsid"].split()[-1]) if alive(pid) else "zombie"
                        for pid in descendants(self.pid)}
        except (OSError, IndexError):
            return False
        return (all(row["state"] == "running" for row in rows)
                and sessions == {row["pid"] for row in rows if "pid" in row})

    def settle(self):
        """Back to the first file; the tree must come up whole, and leave nothing once stopped."""
        while self.stalled:
            self.stalled.pop().close()
        self.collect_answers()
        self.configure(CALM)
        self.do("reload")
        for name in NAMES:
            if name.endswith("guest"):
                self.do("stop-child", name=name)
        for name, row in self.daemon.rows().items():
            if row["state"] != "running":
                self.do("start", name=name)
        self.wait(self.whole, "the tree to be whole, with no zombie and no stray")
        self.do("stop", name="/")
        self.wait(lambda: not descendants(self.pid), "the last process to go")

    def descriptors(self):
        """How many are open, less the few epoll sets that are made on first use and then kept."""
        kinds = collections.Counter(descriptors_of(self.pid).values())
        assert kinds.pop("anon_inode:[eventpoll]") <= 3
        return kinds.total()

    def memory(self):
        """KiB of heap in use. What is resident says less: it stays at the height of a flood."""
        if is_sanitized():  # which has a heap of its own, and looks for leaks at the exit
            return 0
        self.operator.call("query", name="report-heap")
        return int(self.daemon.text("heap")) >> 10


@pytest.fixture(params=["modern", "old-sandbox"])
def chaos(daemon, request):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as inbox:
        inbox.bind(str(daemon.dir / "killer"))
        inbox.setblocking(False)
        # Freed blocks that wait in a thread's cache would count as in use.
        environment = preloading("libheapsize", HEAP_REPORT=str(daemon.dir / "heap"),
                                 GLIBC_TUNABLES="glibc.malloc.tcache_count=0")
        daemon.launch(CALM, wrapper=[*in_a_pid_namespace(), *KERNELS[request.param]],
                      stdout=subprocess.DEVNULL, env=environment)
        daemon.rpc = daemon.connect()
        chaos = Chaos(daemon, inbox)
        yield chaos
        if daemon.process.poll() != 0:
            print("exit status:", daemon.process.poll(), daemon.text("stderr")[-2000:])
        daemon.process.kill()
        for handle in chaos.victims:
            os.close(handle)


def test_nothing_is_doubled_left_behind_or_leaked(chaos):
    chaos.settle()
    descriptors, memory = chaos.descriptors(), chaos.memory()
    for _ in range(ROUNDS):
        chaos.do("start", name="/")
        chaos.storm(KILLS // ROUNDS)
        chaos.settle()
        chaos.wait(lambda: chaos.descriptors() <= descriptors, f"{descriptors} descriptors")
        chaos.wait(lambda: chaos.memory() <= memory + RECENT_LINES_KIB, "memory to come back")
        print(f"{dict(chaos.kills)}: {chaos.descriptors()} descriptors, {chaos.memory()} KiB in "
              f"use, {status_of(chaos.pid)['RssAnon']} resident")
    assert set(chaos.kills) == {"main", "wrapper", "worker"}

    # The recent lines go with their nodes, and then even a small leak shows.
    chaos.configure("[supervisor]\ncgroup = no\n")
    chaos.do("reload")
    chaos.wait(lambda: chaos.memory() <= memory + KEPT_BUFFERS_KIB, "the memory of an empty tree")

    chaos.configure(CALM)
    chaos.do("reload")
    chaos.do("start", name="/")
    chaos.storm(20)
    os.kill(chaos.pid, signal.SIGTERM)
    chaos.wait(lambda: chaos.daemon.process.poll() is not None, "the daemon to exit")
    assert chaos.daemon.wait() == 0
