"""Debian's cloud kernel in qemu, with a serial console, one disk and no network."""
import functools
import json
import platform
import re
import socket
import subprocess

import pytest
from harness import BUILD, program
from screen import Screen

PATIENCE = 180  # seconds; the processor is emulated
DISK = "/dev/nvme0n1"


@functools.cache
def kernel():
    """Unpacks the kernel under the build folder, without installing it."""
    if platform.machine() != "x86_64":
        pytest.skip("needs x86-64")
    folder = BUILD / "kernel"
    if not (folder / "vmlinuz").exists():
        folder.mkdir(exist_ok=True)
        argv = [program("apt-cache"), "depends", "linux-image-cloud-amd64"]
        depends = subprocess.run(argv, capture_output=True, text=True).stdout
        name = re.search(r"Depends: (\S+)", depends)
        if not name or subprocess.run(["apt-get", "download", name[1]], cwd=folder).returncode:
            pytest.skip("needs to download Debian's linux-image-cloud-amd64")
        unpack = f"dpkg-deb --fsys-tarfile {name[1]}_*.deb | tar -xO --wildcards './boot/vmlinuz-*'"
        subprocess.run(f"{unpack} >new && mv new vmlinuz", shell=True, cwd=folder, check=True)
    return folder / "vmlinuz"


def pack_initramfs(root, image):
    pack = f"find . | {program('cpio')} --quiet -o -H newc -R 0:0 >{image}"
    subprocess.run(pack, shell=True, cwd=root, check=True)


def pack_disk(root, image):
    subprocess.run([program("mke2fs"), "-q", "-t", "ext4", "-d", root, image, "200M"], check=True)


def read_disk(image, path):
    argv = [program("debugfs"), "-R", f"cat {path}", image]
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout


def disk_is_clean(image):
    header = subprocess.check_output([program("dumpe2fs"), "-h", image], text=True)
    check = subprocess.run([program("e2fsck"), "-fn", image], capture_output=True)
    return "needs_recovery" not in header and check.returncode == 0


class Machine(Screen):
    def __init__(self, disk, arguments, initramfs=None):
        console, far_console = socket.socketpair()
        monitor, far_monitor = socket.socketpair()
        argv = [
            *(program("qemu-system-x86_64"), "-nodefaults", "-display", "none", "-nic", "none"),
            *("-m", "384", "-no-reboot", "-kernel", kernel()),
            *("-append", f"console=ttyS0 quiet panic=-1 {arguments}"),
            *(("-initrd", initramfs) if initramfs else ()),
            *("-drive", f"file={disk},format=raw,if=none,id=disk,cache=unsafe"),
            *("-device", "nvme,drive=disk,serial=1"),
            *("-chardev", f"socket,id=console,fd={far_console.fileno()}"),
            *("-chardev", f"socket,id=monitor,fd={far_monitor.fileno()}"),
            *("-serial", "chardev:console", "-mon", "monitor"),
        ]
        with far_console, far_monitor:
            fds = [far_console.fileno(), far_monitor.fileno()]
            self.process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, pass_fds=fds)
        self.console, self.monitor = console, monitor
        super().__init__(console.fileno(), PATIENCE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.console.close()
        self.monitor.close()

    def run(self, command):
        """The output of a command, which must succeed, in the shell on the console."""
        self.type(f'({command}) >/run/out 2>&1; s=$?; echo "<""<$s"; cat /run/out; echo ">"">"\n')
        self.expect("<<")
        code, _, output = self.expect(">>\n").partition("\n")
        assert code == "0", f"{command}: {output}"
        return output.strip()

    def wait_for(self, condition):
        self.run(f"until {condition}; do sleep 0.2; done")

    def row(self, name):
        return json.loads(self.run(f"supervisectl --json status {name}"))["nodes"][0]

    def press(self, keys):
        self.monitor.sendall(f"sendkey {keys}\n".encode())

    def ends_with(self, kernels_words):
        """What the console shows until the kernel says this and the machine goes off."""
        shown = self.expect(f"reboot: {kernels_words}")
        assert self.process.wait(PATIENCE) == 0
        return shown
