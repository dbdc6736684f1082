"""What the tests of spawning, stopping and cgroups share."""
import contextlib
import fcntl
import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import SUPERVISED, fixture_program, until

UNUSED_ID = 54917  # a uid and gid with no passwd entry


def refusing(*features):
    return (fixture_program("refuse"), *features, "--")


# Each way of spawning and of reaping, as the wrapper that forces it.
KERNELS = {
    "modern": (),
    "no-pidfd": refusing("pidfd", "clone3"),
    "no-shared-clone": refusing("shared_clone", "clone3"),
    "old-sandbox": refusing("-e", "EPERM", "pidfd", "close_range"),
}
on_each_kernel = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS.keys())
on_each_spawn_path = pytest.mark.parametrize(
    "kernel", [KERNELS["modern"], KERNELS["old-sandbox"]], ids=["clone", "fork"])


def is_sanitized():
    return b"__asan_init" in Path(SUPERVISED).read_bytes()


def preloading(library, **variables):
    """An environment in which a library from tests/fixtures is loaded first."""
    return {**os.environ, "LD_PRELOAD": fixture_program(library), **variables,
            "ASAN_OPTIONS": "verify_asan_link_order=0"}


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def descriptors_of(pid):
    found = {}
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found[int(link.name)] = os.readlink(link)
    return found


def environment_of(pid):
    entries = Path(f"/proc/{pid}/environ").read_text().split("\0")
    return dict(entry.split("=", 1) for entry in entries if entry)


def limit_of(pid, name):
    """The soft and hard limit on the line of /proc/PID/limits that starts with `name`."""
    lines = Path(f"/proc/{pid}/limits").read_text().splitlines()
    return next(line[len(name):].split()[:2] for line in lines if line.startswith(name))


def asleep(daemon, name):
    """The pid of a child that runs `sleep`, once that has finished loading."""
    pid = daemon.reach(name)["pid"]
    until(lambda: (now := status_of(pid))["Name"] == "sleep" and now["State"][0] == "S", "sleep")
    return pid


def pid_in(daemon, file):
    return int(daemon.wait_text(file).split()[0])


def script(daemon, name, text):
    path = daemon.dir / name
    path.write_text(f"#!/bin/sh\ncd {daemon.dir}\n{text}\n")
    path.chmod(0o755)
    return path


def unprivileged(daemon):
    """Popen options under which the daemon is not root."""
    if os.geteuid() != 0:
        return {}
    os.chown(daemon.dir, UNUSED_ID, UNUSED_ID)
    # The checkout may be in a folder that others cannot enter.
    copy = shutil.copy(SUPERVISED, daemon.dir)
    return {"executable": copy, "user": UNUSED_ID, "group": UNUSED_ID, "extra_groups": [],
            "cwd": daemon.dir}


@contextlib.contextmanager
def hanging_exec(path):
    """While this lasts, an exec of the file waits for our lease on it."""
    with open(path, "rb") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except OSError as error:
            pytest.skip(f"needs file leases: {error}")
        yield
