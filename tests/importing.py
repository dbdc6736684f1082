"""Imports a file, and finds out how its programs are then started."""
import os
import shutil
import subprocess
from dataclasses import dataclass

from harness import PATIENCE, SUPERVISECTL, fixture_program, until


def run_import(path, **options):
    command = [SUPERVISECTL, "import", path]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


@dataclass
class Start:
    """What tests/fixtures/witness.c saw."""

    argv: list
    env: dict
    directory: str
    uid: int
    gid: int
    groups: set
    umask: str
    listens_on_stdin: bool

    @classmethod
    def read(cls, path):
        fields = {kind: [] for kind in "aedugsml"}
        for field in os.fsdecode(path.read_bytes()).split("\0")[:-1]:
            fields[field[0]].append(field[1:])
        gid = int(fields["g"][0])
        return cls(
            argv=fields["a"],
            env=dict(entry.split("=", 1) for entry in fields["e"]),
            directory=fields["d"][0],
            uid=int(fields["u"][0]),
            gid=gid,
            groups={gid, *map(int, fields["s"])},
            umask=fields["m"][0],
            listens_on_stdin=fields["l"] == ["1"],
        )


class Stage:
    """A folder in which the program `witness` is on the PATH and @DIR@ stands for the folder."""

    def __init__(self, folder):
        self.dir = folder
        self.seen = folder / "seen"
        self.seen.mkdir()
        self.seen.chmod(0o1777)
        (folder / "bin").mkdir()
        shutil.copy(fixture_program("witness"), folder / "bin")
        self.env = {
            "PATH": f"{folder}/bin:/usr/bin:/bin",
            "WITNESS_DIR": str(self.seen),
            "HOME": "/home/operator",
            "LC_ALL": "C.UTF-8",
        }

    def write(self, name, text):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        data = text.encode() if isinstance(text, str) else text
        path.write_bytes(data.replace(b"@DIR@", bytes(self.dir)))
        return path

    def translate(self, text, name="supervisord.conf", **variables):
        """The outcome of an import that must succeed."""
        result = run_import(self.write(name, text), cwd=self.dir, env={**self.env, **variables})
        assert result.returncode == 0, result.stderr
        return result

    def run(self, daemon, translation, **variables):
        return daemon.start(translation.stdout, cwd=self.dir, env={**self.env, **variables})

    def starts(self, count):
        """Takes the records of this many starts."""
        until(lambda: len(list(self.seen.glob("*.seen"))) >= count, f"{count} starts")
        paths = list(self.seen.glob("*.seen"))
        assert len(paths) == count
        starts = [Start.read(path) for path in paths]
        for path in paths:
            path.unlink()
        return sorted(starts, key=lambda s: (s.env.get("SUPERVISOR_PROCESS_NAME", ""), s.argv))
