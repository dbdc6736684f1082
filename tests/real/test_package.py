"""The Debian package, and an install from a clone."""
import shutil
import subprocess

import harness
import pytest
from harness import ROOT, program
from images import debian_package, make


def runs_a_tree(daemon, prefix, monkeypatch):
    monkeypatch.setattr(harness, "SUPERVISED", str(prefix / "bin/supervised"))
    monkeypatch.setattr(harness, "SUPERVISECTL", str(prefix / "bin/supervisectl"))
    pid = daemon.start("[child a]\ncommand = sleep 1000\n").reach("a")["pid"]
    return str(pid) in daemon.ctl("status").stdout and daemon.stop() == 0


def test_lintian_finds_no_error():
    argv = [program("lintian"), "--fail-on=error", debian_package()]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_unpacked_package_runs_a_tree(daemon, monkeypatch):
    root = daemon.dir / "root"
    subprocess.run(["dpkg-deb", "--raw-extract", debian_package(), root], check=True)
    assert (root / "DEBIAN/conffiles").read_text() == "/etc/supervised/supervised.ini\n"
    assert (root / "usr/share/man/man8/supervised.8.gz").exists()
    assert runs_a_tree(daemon, root / "usr", monkeypatch)


def test_an_install_from_a_clone_outlives_the_checkout(daemon, monkeypatch):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    clone, prefix = daemon.dir / "clone", daemon.dir / "prefix"
    subprocess.run([program("git"), "clone", "-q", ROOT, clone], check=True)
    make("install", f"PREFIX={prefix}", "CFLAGS=-Og", folder=clone)
    shutil.rmtree(clone)
    assert runs_a_tree(daemon, prefix, monkeypatch)
