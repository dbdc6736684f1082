"""`supervisectl import`. tests/real lets supervisord and foreman judge what the result means."""
import os
import signal
import subprocess

import pytest
from harness import PATIENCE, ROOT, SUPERVISED
from importing import Stage, run_import

CORPUS = sorted((ROOT.parent / "shared" / "corpus").glob("*.conf"))
ABSENT = pytest.param(None, marks=pytest.mark.skip(reason="needs the corpus of public files"))
SAMPLE = """[supervisord]
nodaemon=true

[program:web]
command=witness --name "a b"
environment=A="1",B="2"
autorestart=true
"""


@pytest.fixture
def stage(scratch):
    return Stage(scratch)


def keys(translation, section):
    """The lines of one section, less comments."""
    lines = translation.stdout.split(f"\n[{section}]\n")[1].split("\n[")[0].splitlines()
    return [line for line in lines if line and not line.startswith(";")]


def assert_loads(daemon, translation):
    """A reload is the only way to load a file with nothing started and no program looked for."""
    daemon.start("")
    daemon.configure(translation.stdout)
    return daemon.call("reload", dry_run=True)["added"]


@pytest.mark.parametrize("path", CORPUS or [ABSENT], ids=lambda path: path and path.stem)
def test_public_file_imports_and_loads_with_every_program(daemon, path):
    translation = run_import(path)
    assert translation.returncode == 0, translation.stderr
    names = {name.rpartition("/")[2] for name in assert_loads(daemon, translation)}
    lines = path.read_text().splitlines()
    assert {line[9:-1] for line in lines if line.startswith("[program:")} <= names


def test_supervisords_defaults_are_written_out(stage):
    translation = stage.translate("[program:a]\ncommand=x\nstdout_logfile=/log/a")
    assert {
        "restart = transient", "shutdown = 10s", "stdout = /log/a", "stderr = console",
        "log-size = 50MiB", "log-keep = 10",
    } <= set(keys(translation, "child a"))
    assert translation.stderr == ""


@pytest.mark.parametrize("theirs, ours", [
    ("autorestart=True", "restart = permanent"),
    ("autorestart=off", "restart = temporary"),
    ("autostart=false", "autostart = no"),
    ("exitcodes=0, 2,2", "success-codes = 0 2"),
    ("stopsignal=sigquit", "stop-signal = QUIT"),
    ("stopsignal=6", "stop-signal = ABRT"),
    ("stopwaitsecs=0", "shutdown = 0s"),
    ("stopasgroup=true", "stop-scope = all"),
    ("umask=2", "umask = 002"),
    ("numprocs=4", "instances = 4"),
    ('environment=discovery.type="single",x-1=2', "env = discovery.type=single"),
    ("stdout_logfile=NONE", "stdout = null"),
    ("stderr_logfile=/l\nstderr_logfile_maxbytes=1GB", "log-size = 1GiB"),
    ("stdout_logfile=/l\nstdout_logfile_maxbytes=0", "log-size = unlimited"),
    ("stdout_logfile=/l\nstdout_logfile_backups=0", "log-keep = 0"),
])
def test_key_has_its_counterpart(stage, daemon, theirs, ours):
    translation = stage.translate(f"[program:a]\ncommand=x\n{theirs}")
    assert ours in keys(translation, "child a")
    assert translation.stderr == ""
    assert "a" in assert_loads(daemon, translation)


def test_priority_and_then_name_give_the_order(stage, daemon):
    text = "[group:g]\nprograms=y,z,x\npriority=20\n"
    for name, priority in dict(last=999, b=10, a=10, x=2, y=2, z=1, first=-1).items():
        text += f"[program:{name}]\ncommand=witness\npriority={priority}\n"
    stage.run(daemon, stage.translate(text))
    assert list(daemon.rows()) == ["/", "first", "a", "b", "g", "g/z", "g/y", "g/x", "last"]


def test_output_reaches_the_same_places(stage, daemon):
    stage.run(daemon, stage.translate("""
[program:files]
command=sh -c "echo out; echo err >&2"
stdout_logfile=%(here)s/out.log
stderr_logfile=%(here)s/err.log
[program:merged]
command=sh -c "echo one; echo two >&2"
stdout_logfile=%(here)s/%(program_name)s.log
redirect_stderr=true
[program:container]
command=sh -c "echo to-stdout; echo to-stderr >&2"
stdout_logfile=/dev/stdout
stdout_logfile_maxbytes=0
stderr_logfile=/dev/stderr
stderr_logfile_maxbytes=0
"""))
    assert daemon.wait_text("out.log") == "out\n"
    assert daemon.wait_text("err.log") == "err\n"
    assert daemon.wait_text("merged.log", "two\n") == "one\ntwo\n"
    assert daemon.wait_text("stdout") == "to-stdout\n"
    assert "to-stderr" in daemon.wait_text("stderr", "to-stderr\n").splitlines()


def test_logs_are_no_more_readable_than_under_supervisord(stage):
    assert "log-mode = 0644" in keys(stage.translate(SAMPLE), "supervisor")
    assert "log-mode = 0600" in keys(stage.translate("[supervisord]\numask=077"), "supervisor")


@pytest.mark.parametrize("line, remark", [
    ("autorestrat = true", "did you mean `autorestart`?"),
    ("startretries = 3", "`startretries` is left out"),
    ("stopsignal = NOPE", "`stopsignal` is left out"),
    ("numprocs = many", "`numprocs` is left out"),
    ("stdout_syslog = true", "not to syslog"),
    ("stdout_logfile = /var/log/", "names a folder"),
    ("{% endif %}", "a line is left out"),
])
def test_what_is_left_out_becomes_a_comment_and_a_note(stage, daemon, line, remark):
    translation = stage.translate(f"[program:a]\ncommand=x\n{line}\n[program:b]\ncommand=y")
    (note,) = translation.stderr.splitlines()
    assert note.startswith(f"{stage.dir}/supervisord.conf:3: ") and remark in note
    assert f"\n; {line}\n" in translation.stdout.partition("[child b]")[0]
    assert assert_loads(daemon, translation) == ["a", "b"]


@pytest.mark.parametrize("section, remark", [
    ("[eventlistener:a]\ncommand = x", "no listener protocol"),
    ("[progam:a]\ncommand = x", "did you mean `program`?"),
    ("[program:a]\nuser = root", "it has no command"),
    ('[program:a]\ncommand = sh -c "a', "left open"),
    ("[program:a]\ncommand = x\nenvironment = A=1 B=2", "its environment is not a list"),
    ('[program:a]\ncommand = x\nenvironment = A="1', "its environment is not a list"),
    ("[program:a]\ncommand = x " + "y" * 70000, "longer than 64 KiB"),
], ids=lambda text: text[:30])
def test_section_that_cannot_run_becomes_comments(stage, daemon, section, remark):
    translation = stage.translate(section + "\n[program:b]\ncommand=y")
    assert remark in translation.stderr
    assert "".join(f"; {line}\n" for line in section.splitlines()) in translation.stdout
    assert assert_loads(daemon, translation) == ["b"]


@pytest.mark.parametrize("name, text, line, remark", [
    ("a.conf", "[program:a]\ncommand=x\nuser=root:0", "group = 0", "no group in `user`"),
    ("a.conf", '[program:a]\ncommand="sleep 5"', 'command = """sleep 5"', "the program's name"),
    ("a.conf", "[program:a]\ncommand=x\u00a0y", 'command = "x\u00a0y"', "no-break space"),
    ("Procfile", "a: x \u201cy\u201d", "shell = x \u201cy\u201d", "curly quote"),
])
def test_what_cannot_have_worked_draws_a_note(stage, daemon, name, text, line, remark):
    translation = stage.translate(text, name)
    assert remark in translation.stderr and line in keys(translation, "child a")
    assert assert_loads(daemon, translation) == ["a"]


def test_comments_are_kept_and_passwords_are_not(stage):
    translation = stage.translate("""# above
[program:a]
command=x ; beside
[inet_http_server]
password=sesame
; below""")
    assert "; above\n[child a]\n; beside\ncommand = x\n" in translation.stdout
    assert translation.stdout.endswith("; below\n")
    assert "sesame" not in translation.stdout + translation.stderr


def test_variables_stay_variables(stage, daemon):
    translation = stage.translate("""[program:a]
command=witness %(ENV_SECRET)s
directory=%(ENV_PLACE)s
autostart=%(ENV_WANTED)s
numprocs=%(ENV_COUNT)s
""", SECRET="sesame", PLACE="/")
    assert "sesame" not in translation.stdout
    assert "$WANTED is not set" in translation.stderr
    stage.run(daemon, translation, SECRET="later", PLACE="/usr", WANTED="true", COUNT="2")
    assert [(start.argv[1], start.directory) for start in stage.starts(2)] == [("later", "/usr")] * 2


def test_file_loads_while_its_variables_are_unset(stage, daemon):
    names = """command directory user umask autostart autorestart numprocs priority exitcodes
        stopsignal stopwaitsecs stdout_logfile stdout_logfile_maxbytes redirect_stderr""".split()
    translation = stage.translate("[program:a]\n" + "".join(f"{key}=%(ENV_NO)s\n" for key in names))
    assert "a" in assert_loads(daemon, translation)


def test_program_of_a_missing_user_never_runs_as_another(stage, daemon):
    translation = stage.translate("[program:a]\ncommand=witness\nuser=no-such-user")
    assert "user = no-such-user" in keys(translation, "child a")
    assert "no user `no-such-user`" in translation.stderr
    assert "no user" in stage.run(daemon, translation).event("child-exited", "a")["detail"]
    assert not list(stage.seen.iterdir())


def test_odd_names_become_valid_and_stay_apart(stage, daemon):
    names = ["a b", "a_b", "a/b", "-x", ".y", "z]", "", "é;#$x\"'", "n" * 300, "esc\x1b[0m"]
    translation = stage.translate("".join(f"[program:{name}]\ncommand=witness\n" for name in names))
    assert "\x1b" not in translation.stdout + translation.stderr
    stage.run(daemon, translation)
    starts = stage.starts(len(names))
    assert [start.env["SUPERVISOR_PROCESS_NAME"] for start in starts] == sorted(names)
    assert "é;#$x\"'" in daemon.rows()


def test_any_path_arrives_as_it_is(stage, daemon):
    folder = stage.dir / "it's \"$HOME\";#\\n é\\"
    folder.mkdir()
    translation = stage.translate("[program:a]\ncommand=witness\ndirectory=%(here)s", folder / "a")
    stage.run(daemon, translation)
    assert stage.starts(1)[0].directory == str(folder)


@pytest.mark.parametrize("retype", [
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", "\r"),
    lambda text: "\ufeff" + text,
    lambda text: text.rstrip(),
    lambda text: text.replace("\n", " \t\n"),
    lambda text: "".join("\t" + line for line in text.splitlines(True)),
    lambda text: text.replace("=true", '="true"'),
    lambda text: text.replace("autorestart=", "AutoRestart\t: "),
])
def test_file_as_people_type_it_gives_the_same(stage, retype):
    assert stage.translate(retype(SAMPLE)).stdout == stage.translate(SAMPLE).stdout


def test_standard_input_is_read_for_a_dash(stage):
    assert run_import("-", input=SAMPLE).stdout == stage.translate(SAMPLE).stdout


@pytest.mark.parametrize("content, cause", [
    (None, "No such file"),
    (b"", "neither"),
    (b"Some prose.\n", "neither"),
    (SAMPLE.encode("utf-16"), "save it as UTF-8"),
    (b"[supervisord]\nenvironment=A\n", "cannot import [supervisord]"),
    (b"[program:a]\ncommand=x\nnumprocs=100000", "100,000 nodes"),
])
def test_bad_file_is_refused_with_its_cause(stage, content, cause):
    result = run_import(stage.dir / "none" if content is None else stage.write("bad", content))
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr


def test_procfile_gives_each_process_a_port_and_the_dotenv(stage, daemon):
    stage.write("app/.env", "KEY=sesame\n")
    text = 'web: witness a $PORT "$KEY"\r\n\r\njob: "witness" b $PORT \\\\'
    translation = stage.translate(text, "app/Procfile")
    assert "sesame" not in translation.stdout
    stage.run(daemon, translation)
    web, job = stage.starts(2)
    assert (web.argv[1:], job.argv[1:]) == (["a", "5000", "sesame"], ["b", "5100", "\\"])
    assert web.directory == str(stage.dir / "app")


def test_procfile_ends_when_one_process_ends(stage, daemon):
    stage.run(daemon, stage.translate("web: exec witness\njob: exec witness", "Procfile"))
    stage.starts(2)
    daemon.kill("job", signal.SIGUSR1)
    assert daemon.wait() == 128 + signal.SIGUSR1


def test_procfile_reports_the_lines_that_it_leaves_out(stage):
    translation = stage.translate("web: true\nweb: false\nnot a process\n", "Procfile.dev")
    assert [note.split(":")[1] for note in translation.stderr.splitlines()] == ["1", "3"]
    assert "shell = false" in keys(translation, "child web")
    check = [SUPERVISED, "--check", "-c", stage.write("tree.ini", translation.stdout)]
    assert subprocess.run(check, timeout=PATIENCE).returncode == os.EX_OK
