"""`make install` and `make uninstall`."""
import re
import subprocess

import pytest
from harness import BUILD, ROOT, SUPERVISED, program


def make(target, *settings):
    """Installs the programs under test as they are, without building."""
    argv = ["make", "-C", ROOT, "--assume-old=all", f"BUILD={BUILD}", target, *settings]
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL, env={"PATH": "/usr/bin:/bin"})


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def test_install_stages_everything_and_uninstall_takes_it_back(scratch):
    stage = scratch / "a stage"
    make("install", f"DESTDIR={stage}", "PREFIX=/usr")
    assert files(stage) == {
        "etc/supervised/supervised.ini",
        "usr/bin/supervisectl",
        "usr/bin/supervised",
        "usr/lib/systemd/system/supervised.service",
        "usr/lib/systemd/user/supervised.service",
        "usr/libexec/supervised/supervisectl-top",
        "usr/share/bash-completion/completions/supervisectl",
        "usr/share/fish/vendor_completions.d/supervisectl.fish",
        "usr/share/man/man1/supervisectl.1",
        "usr/share/man/man5/supervised.ini.5",
        "usr/share/man/man7/supervised-protocol.7",
        "usr/share/man/man8/supervised.8",
        "usr/share/zsh/site-functions/_supervisectl",
    }
    assert str(stage) not in (stage / "usr/lib/systemd/system/supervised.service").read_text()
    make("uninstall", f"DESTDIR={stage}", "PREFIX=/usr")
    assert files(stage) == set()


def test_an_edited_file_survives_install_and_uninstall(scratch):
    make("install", f"PREFIX={scratch}")
    file = scratch / "etc/supervised/supervised.ini"
    file.write_text("; mine\n")
    make("install", f"PREFIX={scratch}")
    make("uninstall", f"PREFIX={scratch}")
    assert file.read_text() == "; mine\n"


def test_the_default_file_runs_and_starts_nothing(daemon):
    daemon.start((ROOT / "conf/default.ini").read_text()).reach("/")
    assert list(daemon.rows()) == ["/"] and daemon.stop() == 0


@pytest.mark.parametrize("kind", ["system", "user"])
def test_the_units_point_to_the_prefix_and_are_clean(scratch, kind):
    make("install", f"PREFIX={scratch}")
    unit = scratch / f"lib/systemd/{kind}/supervised.service"
    assert f"ExecStart={scratch}/bin/supervised " in unit.read_text()
    argv = [program("systemd-analyze"), f"--{kind}", "--man=no", "verify", unit]
    env = {"XDG_RUNTIME_DIR": str(scratch), "HOME": str(scratch)}
    result = subprocess.run(argv, capture_output=True, text=True, env=env)
    assert result.returncode == 0 and "supervised.service" not in result.stderr, result.stderr


def test_the_package_has_the_programs_version():
    version = subprocess.check_output([SUPERVISED, "--version"], text=True).split()[1]
    assert (ROOT / "debian/changelog").read_text().startswith(f"supervised ({version})")


def test_the_tree_in_the_container_guide_has_no_error(daemon):
    text = re.search(r"```ini\n(.*?)```", (ROOT / "docs/containers.md").read_text(), re.S)[1]
    text = re.sub(r"command = \S+", "command = true", text).replace("/srv/app", "@DIR@")
    assert daemon.launch(text, "--check").wait() == 0 and daemon.text("stderr") == ""
