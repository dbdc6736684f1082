"""The Debian package under a real systemd, in qemu."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import program
from images import add_busybox, debian_package, libraries_of, put
from vm import DISK, Machine, pack_disk

PACKAGES = ["systemd", "dpkg", "dash", "tar", "mount", "perl-base", "init-system-helpers"]
FILE = "/etc/supervised/supervised.ini"

SHELL_UNIT = """
[Unit]
DefaultDependencies=no
Wants=sysinit.target
After=sysinit.target
[Service]
ExecStart=/bin/sh -i
Environment=SYSTEMD_PAGER= SYSTEMD_COLORS=0
StandardInput=tty
TTYPath=/dev/ttyS0
"""
# The watchdog and the timeout are shorter than the slow child's stop.
IMPATIENT = "[Service]\nWatchdogSec=6s\nTimeoutStopSec=2s\n"
TREE = """
[child db]
shell = trap 'echo db >>/order; exit' TERM; echo >&3; while :; do sleep 1 & wait; done
ready = fd 3
memory-max = 64M
[child slow]
shell = trap 'sleep 7; echo slow >>/order; exit' TERM; echo >&3; while :; do sleep 1 & wait; done
ready = fd 3
"""


def debian_root(root):
    """Enough of this machine's Debian to run systemd and dpkg."""
    listing = subprocess.run([program("dpkg"), "-L", *PACKAGES], capture_output=True, text=True)
    if listing.returncode:
        pytest.skip(f"needs Debian's {' '.join(PACKAGES)}")
    unwanted = ("/etc", "/var", "/usr/share/doc", "/usr/share/man", "/usr/share/locale")
    files = [path for path in listing.stdout.split("\n") if not path.startswith(unwanted)]
    files = [path for path in files if os.path.isfile(path)] + ["/bin/kill", "/bin/sh"]
    ours = subprocess.check_output(["sh", "-c", "ls /usr/lib/*/lib[eij]*.so.?"], text=True).split()
    ours = [path for path in ours if Path(path).name.startswith(("libev.", "libinih", "libjans"))]

    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for name in ("dev", "proc", "sys", "run", "tmp", "var/lib/dpkg/updates", "var/lib/dpkg/info"):
        (root / name).mkdir(parents=True)
    programs = [path for path in files if os.access(path, os.X_OK)]
    libraries = {*ours, *libraries_of(*programs)}
    for path in {*files, *libraries}:
        copy = root / path.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(copy):
            shutil.copy(path, copy, follow_symlinks=path in libraries)
    add_busybox(root)
    put(root, "/sbin/ldconfig", "#!/bin/sh\n", 0o755)
    put(root, "/etc/passwd", "root:x:0:0:root:/:/bin/sh\n")
    put(root, "/etc/group", "root:x:0:\n")
    put(root, "/etc/machine-id", "1" * 32 + "\n")
    put(root, "/etc/os-release", "ID=debian\n")
    put(root, "/var/lib/dpkg/status", "")
    put(root, "/etc/systemd/system/shell.service", SHELL_UNIT)
    return root


def test_the_unit_starts_reloads_survives_an_upgrade_and_stops_in_order(scratch):
    program("qemu-system-x86_64")
    root, disk = debian_root(scratch / "root"), scratch / "disk"
    shutil.copy(debian_package(), root / "package.deb")
    put(root, "/tree.ini", TREE)
    put(root, "/etc/systemd/system/supervised.service.d/impatient.conf", IMPATIENT)
    pack_disk(root, disk)
    install = "dpkg --force-depends -i /package.deb"

    arguments = f"root={DISK} rootwait rw init=/lib/systemd/systemd systemd.unit=shell.service"
    with Machine(disk, arguments) as machine:

        def show(*names):
            return [machine.run(f"systemctl show --value -p {name} supervised") for name in names]

        machine.expect("# ")
        machine.run(install)
        assert show("ActiveState", "UnitFileState") == ["active", "enabled"]

        machine.run(f"cp /tree.ini {FILE} && systemctl reload supervised")
        machine.wait_for("supervisectl health slow")
        before = machine.row("db")["pid"], show("MainPID")
        assert "supervised.service/" in machine.run(f"cat /proc/{before[0]}/cgroup")

        machine.run(install)
        machine.run(f"echo nonsense >>{FILE} && ! systemctl reload supervised")
        assert (machine.row("db")["pid"], show("MainPID")) == before

        machine.run("systemctl stop supervised")
        assert machine.run("cat /order").split() == ["slow", "db"]
        assert show("Result", "NRestarts") == ["success", "0"]

        machine.run("! systemctl start supervised")
        assert show("ExecMainStatus", "SubState") == ["78", "failed"]
