"""The static programs as PID 1 under runc, with everything taken away that can be."""
import json
import subprocess

import pytest
from harness import PATIENCE, needs_root, program, until
from images import bare_root, libraries_of, put, static_programs

pytestmark = needs_root

NEWER_CALLS = ["pidfd_open", "pidfd_send_signal", "pidfd_getfd", "clone3", "close_range"]
CLONE_PIDFD = 0x1000
EPERM, ENOSYS = 1, 38

# runc itself needs /proc, so the image is a folder that has none.
ENTER = ["/image/bin/chroot", "/image"]
IDLE = "echo >&3; while :; do sleep 0.05; done\nready = fd 3\n"


def seccomp(errno):
    refuse = {"action": "SCMP_ACT_ERRNO", "errnoRet": errno}
    with_pidfd = {"index": 0, "value": CLONE_PIDFD, "valueTwo": CLONE_PIDFD}
    return {
        "defaultAction": "SCMP_ACT_ALLOW",
        "syscalls": [
            {"names": NEWER_CALLS, **refuse},
            {"names": ["clone"], "args": [{**with_pidfd, "op": "SCMP_CMP_MASKED_EQ"}], **refuse},
        ],
    }


class Container:
    def __init__(self, folder):
        self.dir = folder
        self.root = bare_root(folder / "rootfs/image")
        self.name = folder.name
        self.runc = [program("runc"), "--root", folder / "state"]
        self.process = None

    def start(self, *args, errno=ENOSYS, proc=False, capabilities=()):
        """Starts supervised under a uid with no passwd entry, on a read-only root."""
        mounts = {"/proc": "proc", "/image/dev/shm": "tmpfs"}
        if proc:
            mounts["/image/proc"] = "proc"
        put(self.root, "/dev/null", "")
        null = {"destination": "/image/dev/null", "source": "/dev/null", "options": ["bind"]}
        uid = 0 if capabilities else 4242
        sets = ("bounding", "effective", "permitted", "inheritable", "ambient")
        config = {
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs", "readonly": True},
            "mounts": [
                *({"destination": at, "type": kind, "source": kind} for at, kind in mounts.items()),
                null,
            ],
            "process": {
                "args": [*ENTER, "supervised", *args],
                "env": ["PATH=/bin"],
                "cwd": "/",
                "user": {"uid": uid, "gid": uid},
                "capabilities": dict.fromkeys(sets, ["CAP_SYS_CHROOT", *capabilities]),
                "noNewPrivileges": True,
            },
            "linux": {
                "namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc", "network")],
                "seccomp": seccomp(errno),
            },
        }
        (self.dir / "config.json").write_text(json.dumps(config))
        with open(self.dir / "output", "wb") as output:
            argv = [*self.runc, "run", "--bundle", self.dir, self.name]
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.process = subprocess.Popen(argv, **streams)
        return self

    def start_tree(self, text, **options):
        put(self.root, "/etc/supervised/supervised.ini", text)
        self.start(**options)
        self.until(lambda: self.exec("supervisectl", "health").returncode == 0, "health")

    def until(self, probe, what):
        def while_running():
            assert self.process.poll() is None, self.output()
            return probe()

        until(while_running, what)

    def exec(self, *argv):
        argv = [*self.runc, "exec", self.name, *ENTER, *argv]
        return subprocess.run(argv, capture_output=True, text=True, timeout=PATIENCE)

    def output(self):
        return (self.dir / "output").read_text()

    def wait(self):
        return self.process.wait(PATIENCE)

    def stop(self):
        subprocess.run([*self.runc, "kill", self.name, "TERM"], check=True)
        return self.wait()

    def close(self):
        if self.process:
            subprocess.run([*self.runc, "delete", "--force", self.name], capture_output=True)
            self.wait()


@pytest.fixture
def container(scratch):
    if subprocess.run([program("unshare"), "--pid", "--mount", "--fork", "true"]).returncode:
        pytest.skip("needs namespaces")
    container = Container(scratch)
    yield container
    container.close()


def test_the_static_programs_need_no_library():
    assert libraries_of(*static_programs()) == set()


def test_the_static_daemon_loads_no_nss_module_for_an_unknown_user(scratch):
    put(scratch, "tree.ini", "[child a]\ncommand = true\nuser = no-such-user\n")
    argv = [static_programs()[0], "-c", scratch / "tree.ini", "--check"]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert result.returncode == 78 and "no-such-user" in result.stderr


@pytest.mark.parametrize("errno", [ENOSYS, EPERM])
def test_a_command_runs_with_nothing_around_it(container, errno):
    script = "echo $PPID $(id -u); touch /x || ls /proc/self || ls /etc/passwd || exit 7"
    assert container.start("--", "sh", "-c", script, errno=errno).wait() == 7, container.output()
    assert container.output().startswith("1 4242\n")


def test_a_stop_from_outside_reaches_the_command(container):
    container.start("--", "sh", "-c", "echo up; exec sleep 1000")
    container.until(lambda: "up" in container.output(), "the command")
    assert container.stop() == 143


def test_a_tree_restarts_a_child_and_stops_in_order(container):
    child = "[child {0}]\nshell = trap 'echo bye; exit' TERM; " + IDLE
    container.start_tree(child.format("a") + child.format("b"))
    assert container.exec("supervisectl", "signal", "a", "KILL").returncode == 0

    def restarted():
        row = json.loads(container.exec("supervisectl", "--json", "status", "a").stdout)["nodes"][0]
        return (row["state"], row["attempts"]) == ("running", 1)

    container.until(restarted, "the restart")
    assert container.stop() == 0
    assert container.output().index("b | bye") < container.output().index("a | bye")


def test_orphans_are_reaped(container):
    script = "pid=$(sh -c 'sleep 0.1 & echo $!'); while kill -0 $pid; do sleep 0.02; done"
    assert container.start("--", "sh", "-c", script).wait() == 0


def test_strays_and_visitors_get_term_and_time_to_act_on_it(container):
    script = "trap 'sleep 0.2; echo $1 bye; exit' TERM; echo $1 up; while :; do sleep 0.05; done"
    put(container.root, "/polite", script)
    container.start_tree("[child a]\nshell = (setsid sh /polite stray &); exec sleep 1000\n")
    argv = [*container.runc, "exec", container.name, *ENTER, "sh", "/polite", "visitor"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as visitor:
        assert visitor.stdout.readline() == "visitor up\n"
        container.until(lambda: "stray up" in container.output(), "the stray")
        assert container.stop() == 0
        assert visitor.stdout.read() == "visitor bye\n"
    assert "stray bye" in container.output() and "killing" not in container.output()


@pytest.mark.parametrize("proc", [False, True])
def test_a_privileged_container_is_not_taken_for_a_machine(container, proc):
    options = {"capabilities": ["CAP_SYS_BOOT", "CAP_SYS_ADMIN"], "proc": proc}
    container.start_tree("[child a]\ncommand = sleep 1000\n", **options)
    assert container.exec("supervisectl", "shutdown", "--action", "reboot").returncode == 1
    assert container.stop() == 0 and "mount" not in container.output()
