"""supervised as the kernel's own init, in qemu. A boot is slow, so each test tells a whole story."""
from harness import ROOT
from images import bare_root, put
from vm import DISK, Machine, disk_is_clean, pack_disk, pack_initramfs, read_disk

FILE = "/etc/supervised/supervised.ini"
EXAMPLE = (ROOT / "conf/machine.ini").read_text()
IDLE = "echo >&3; while :; do sleep 1 & wait; done\nready = fd 3\n"

TREE = f"""
{EXAMPLE}
[child disk]
shell = until [ -b {DISK} ]; do sleep 0.1; done; mkdir /data && mount {DISK} /data
ready = exit
[child first]
shell = trap 'echo first >>/data/order; exit' TERM; {IDLE}
[child second]
shell = trap 'echo second >>/data/order; exit' TERM; {IDLE}

[group limited]
[child limited/memory]
shell = exec dd if=/dev/zero of=/dev/null bs=64M
memory-max = 8M
restart = temporary
autostart = no
[child limited/cpu]
shell = while :; do :; done
cpu-max = 10%
autostart = no
[child limited/pids]
shell = for i in 1 2 3 4 5 6; do sleep 1000 & done; echo unlimited
pids-max = 4
restart = temporary
autostart = no
[group limited/together]
memory-max = 8M
restart = temporary
autostart = no
[child limited/together/member]
shell = exec dd if=/dev/zero of=/dev/null bs=64M
restart = temporary
"""


def machine_root(folder, tree):
    root = bare_root(folder / "root")
    put(root, FILE, tree)
    put(root, "/etc/passwd", "root::0:0:root:/:/bin/sh\n")
    put(root, "/etc/group", "root:x:0:\n")
    return root


def log_in(machine):
    machine.expect("box login: ")
    machine.type("root\n")
    machine.expect("# ")


def check_limits(machine):
    for node, child in [("limited/memory",) * 2, ("limited/together", "limited/together/member")]:
        machine.run(f"supervisectl start {node}; supervisectl await {child}; true")
        row = machine.row(child)
        assert row["last_exit"]["reason"] == "failed" and "out of memory" in row["detail"]

    machine.run("supervisectl start limited/pids; supervisectl await limited/pids; true")
    assert "can't fork" in machine.run("supervisectl logs limited/pids")

    machine.run("supervisectl start limited/cpu")
    pid = machine.row("limited/cpu")["pid"]
    cgroup = "/sys/fs/cgroup" + machine.run(f"cut -d: -f3 /proc/{pid}/cgroup")
    assert machine.run(f"cat {cgroup}/cpu.max") == "10000 100000"
    machine.wait_for(f"grep -q '^nr_throttled [1-9]' {cgroup}/cpu.stat")
    machine.run(f"sed -i s/10%/20%/ {FILE} && supervisectl reload")
    machine.wait_for(f"grep -q '^20000 ' {cgroup}/cpu.max")
    machine.run("supervisectl stop limited/cpu")


def test_it_boots_supervises_enforces_limits_and_powers_off_cleanly(scratch):
    root, disk = machine_root(scratch, TREE), scratch / "disk"
    (root / "init").symlink_to("bin/supervised")
    pack_initramfs(root, scratch / "initramfs")
    pack_disk(root / "etc", disk)

    with Machine(disk, "splash single --bogus", scratch / "initramfs") as machine:
        log_in(machine)
        mounts = machine.run("cut -d' ' -f2 /proc/mounts").split()
        assert {"/proc", "/sys", "/dev", "/run", "/sys/fs/cgroup"} <= set(mounts)
        machine.wait_for("supervisectl health")

        pid = machine.row("syslog")["pid"]
        machine.run(f"kill -9 {pid}")
        machine.wait_for(f"[ ! -d /proc/{pid} ] && supervisectl health")
        assert machine.row("syslog")["pid"] != pid

        check_limits(machine)

        # A process in no child's cgroup keeps the disk busy until the last sweep ends it.
        machine.run("mkdir /sys/fs/cgroup/stray; setsid sleep 1000 >/data/busy & echo $! >/run/pid")
        machine.run("cat /run/pid >/sys/fs/cgroup/stray/cgroup.procs")
        machine.type("supervisectl shutdown --action poweroff\n")
        assert "cannot" not in machine.ends_with("Power down")
    assert disk_is_clean(disk) and read_disk(disk, "/order").split() == ["second", "first"]


def boot_from_disk(scratch, tree):
    root, disk = machine_root(scratch, tree), scratch / "disk"
    pack_disk(root, disk)
    return Machine(disk, f"root={DISK} rootwait rw init=/bin/supervised"), disk


def test_it_survives_a_broken_file_and_a_root_that_gives_up_until_ctrl_alt_del(scratch):
    machine, disk = boot_from_disk(scratch, f"[supervisor]\nmax-restart = 0\n{EXAMPLE}")
    with machine:
        assert f"{FILE}:2: " in machine.expect("rescue shell")
        assert "job control turned off" not in machine.expect("# ")
        machine.run(f"sed -i s/max-restart/max-restarts/ {FILE}")
        machine.type("exit\n")

        log_in(machine)
        machine.type("supervisectl signal syslog KILL\n")
        machine.expect("starting it again")
        log_in(machine)
        assert machine.row("syslog")["state"] == "running"

        # This time the keys come during the pause.
        machine.type("supervisectl signal syslog KILL\n")
        machine.expect("starting it again")
        machine.press("ctrl-alt-delete")
        machine.ends_with("Restarting system")
    assert disk_is_clean(disk) and "max-restarts" in read_disk(disk, FILE)


def test_the_rescue_shell_can_be_left_by_ctrl_alt_del(scratch):
    machine, disk = boot_from_disk(scratch, "nonsense\n")
    with machine:
        machine.expect("# ")
        machine.type("exec 3>/busy; echo held$((1+1))\n")
        machine.expect("held2")
        machine.press("ctrl-alt-delete")
        machine.ends_with("Restarting system")
    assert disk_is_clean(disk)
