"""Other builds of the programs, and small root file systems to run them in."""
import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT, program


def make(*args, folder=ROOT):
    """Runs make as a user would, without the settings of a make that runs the tests."""
    env = {"PATH": os.environ["PATH"], "HOME": str(Path.home())}
    argv = ["make", f"-j{os.cpu_count()}", *args]
    result = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]


@functools.cache
def static_programs():
    make("STATIC=1", f"BUILD={BUILD}/static")
    return [BUILD / "static/supervised", BUILD / "static/supervisectl"]


@functools.cache
def debian_package():
    program("dh")
    make("deb", f"BUILD={BUILD}")
    return next((BUILD / "deb").glob("supervised_*.deb"))


def put(root, path, text, mode=0o644):
    file = root / path.lstrip("/")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(mode)


def libraries_of(*programs):
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return set(re.findall(r"(/\S+) \(0x", listing))


def add_busybox(root):
    """Fills /bin with BusyBox's commands, leaving those that are there."""
    busybox = program("busybox")
    if libraries_of(busybox):
        pytest.skip("needs busybox-static")
    (root / "bin").mkdir(parents=True, exist_ok=True)
    shutil.copy(busybox, root / "bin/busybox")
    for name in subprocess.check_output([busybox, "--list"], text=True).split():
        if not os.path.lexists(root / "bin" / name):
            (root / "bin" / name).symlink_to("busybox")


def bare_root(root):
    """A root that holds BusyBox and the static programs, and nothing else."""
    add_busybox(root)
    for path in static_programs():
        shutil.copy(path, root / "bin")
    return root
