"""supervisord and foreman themselves judge whether an imported file means the same."""
import random
import subprocess

import pytest
from harness import PATIENCE, needs_root, program
from importing import Stage

HEAD = """[supervisord]
nodaemon=true
logfile=/dev/null
logfile_maxbytes=0
pidfile=@DIR@/supervisord.pid
childlogdir=@DIR@
"""
OUTER = {"WORDS": "one two", "PLAIN": "plain", "COUNT": "2", "SUB": "bin", "EMPTY": ""}


def starts_under(stage, command, count):
    env = {**stage.env, **OUTER}
    judge = subprocess.Popen(command, cwd=stage.dir, env=env, stdout=subprocess.DEVNULL)
    try:
        return stage.starts(count)
    finally:
        judge.terminate()
        judge.wait(PATIENCE)


def comparable(starts, ignored):
    for start in starts:
        start.env = {key: value for key, value in start.env.items() if not key.startswith(ignored)}
    return starts


def assert_same(stage, daemon, text, count, ignored=()):
    translation = stage.translate(HEAD + text, **OUTER)
    judge = [program("supervisord"), "-c", stage.dir / "supervisord.conf"]
    theirs = starts_under(stage, judge, count)
    stage.run(daemon, translation, **OUTER)
    ignored = ("SUPERVISED_", *ignored)
    assert comparable(stage.starts(count), ignored) == comparable(theirs, ignored)


CASES = {
    "words": (5, r"""
[program:literal]
command=witness $HOME ${PLAIN} a;b a|b >out & `id` $(id) * ~ 100%% a#b é 'it'"'"'s' "" \" a\ b
[program:escapes]
command=witness "a\b" "a\\b" "a\"b" 'a\b' "\$x" \$x 'ends in \' x\\
[program:comments]
command=witness "daemon off; x" kept;kept ; dropped
[program:continued]
command=witness one   # dropped
    two
    ; dropped

	"three
    four"
[program:variables]
command=witness %(ENV_WORDS)s "%(ENV_WORDS)s" '%(ENV_WORDS)s' x%(ENV_WORDS)sy %(ENV_EMPTY)s
    "%(ENV_EMPTY)s" %(here)s %(program_name)s %(group_name)s %(host_node_name)s
"""),
    "environment": (3, r"""environment=SHARED="all, of us",GROWN="%(ENV_PLAIN)s+",BOTH=outer
[program:quoted]
command=witness %(ENV_SHARED)s %(ENV_GROWN)s %(ENV_OWN)s
environment=OWN='a "b" c',DOLLAR="$HOME ${X}",PATHS=/a:/b-c.d,BOTH=inner,EMPTY="",
    SLASH="a\nb\",EDGES="  x  ",PERCENT="5%%",HASH="a#b",QUOTES="'x'",LINES="a
    b"
[program:shadowed]
command=witness %(ENV_PLAIN)s
environment=PLAIN="new",OLD="%(ENV_PLAIN)s",WORDS="%(ENV_WORDS)s three",DEEP="%(ENV_GROWN)s!"
[program:directory]
command=witness
environment=PLACE="%(here)s/%(ENV_SUB)s"
directory=%(ENV_PLACE)s
"""),
    "numbers": (21, """
[program:counted]
command=witness %(process_num)d
process_name=%(program_name)s_%(process_num)02d
numprocs=%(ENV_COUNT)s
[program:instances]
command=witness %(process_num)d %(numprocs)d
process_name=%(program_name)s_%(process_num)02d
numprocs=%(ENV_COUNT)s
[program:ports]
command=witness --port=80%(process_num)02d
environment=ID="%(process_num)03d"
process_name=p%(process_num)s
numprocs=3
numprocs_start=9
[program:many]
command=witness
process_name=%(program_name)s-%(process_num)02d
numprocs=12
[program:alone]
command=witness %(process_num)02d
process_name=other
[program:next]
command=witness %(process_num)d
numprocs_start=7
"""),
    "sections": (4, """
[DEFAULT]
umask=027
[group:pair]
programs=left, right
[program:left]
COMMAND: witness %(group_name)s
directory=%(here)s/bin
[program:right]
command=witness first
command=witness second
umask=077
[program:relative]
command=./bin/witness
[program:left]
environment=LATER=1
[program:idle]
command=witness
autostart=false
[fcgi-program:fast]
command=witness "a b"
socket=unix://%(here)s/fast.sock
"""),
}


@pytest.mark.parametrize("case", CASES)
def test_programs_start_as_under_supervisord(scratch, new_daemon, case):
    count, text = CASES[case]
    assert_same(Stage(scratch), new_daemon(), text, count, ignored=("PWD",))


def test_includes_are_read_as_by_supervisord(scratch, new_daemon):
    stage = Stage(scratch)
    stage.write("conf.d/a.conf", "[program:a]\ncommand=witness %(here)s\n[include]\nfiles=../no.ini")
    stage.write("conf.d/b.conf", "[program:main]\ncommand=witness replaced\n")
    stage.write("no.ini", "[program:no]\ncommand=witness\n")
    text = "[program:main]\ncommand=witness\ndirectory=%(here)s/bin\n[include]\nfiles=conf.d/*.conf x"
    assert_same(stage, new_daemon(), text, 2)


@needs_root
def test_users_are_those_under_supervisord(scratch, new_daemon):
    text = """
[program:named]
command=witness %(ENV_HOME)s
user=nobody
[program:numbered]
command=witness
user=1
"""
    assert_same(Stage(scratch), new_daemon(), text, 2, ignored=("HOME", "USER", "LOGNAME"))


def test_random_text_arrives_as_under_supervisord(scratch, new_daemon):
    pieces = [*"ab \t$\\;#=,{}()|&<>`*é", "%%", "${PLAIN}", "%(ENV_PLAIN)s", "\n x", "\x1b"]
    chance = random.Random(8)

    def noise(quote):
        text = "".join(chance.choices([*pieces, "'" if quote == '"' else '"'], k=8))
        for comment in (" ;", " #", "\t;", "\t#"):
            text = text.replace(comment, "")
        return f"{quote}{text.replace(' ;', '').replace(' #', '')}x{quote}"

    def section(number):
        words = " ".join(noise(chance.choice("\"'")) for _ in range(4))
        values = ",".join(f"V{index}={noise(quote)}" for index, quote in enumerate("\"'"))
        return f"[program:p{number}]\ncommand=witness {words}\nenvironment={values}\n"

    assert_same(Stage(scratch), new_daemon(), "".join(map(section, range(60))), 60)


@pytest.mark.parametrize("dotenv", [
    "# comment\nA=1\nB='two $words'\n\nC=\"x y\"\nPORT=3000\nNONE=\n",
    "A=pa$word\nB=x #y\nC=\"a\\nb \\\"c\\\"\"\nD=it's\nnonsense\n",
])
def test_processes_start_as_under_foreman(scratch, new_daemon, dotenv):
    stage = Stage(scratch)
    stage.write("app/.env", dotenv)
    text = """# comment
web: exec witness web $PORT "$PLAIN" 'a ; b' # comment
other:exec witness other; true
job_2: cd .. && X=1 exec witness job
"""
    translation = stage.translate(text, "app/Procfile")
    theirs = starts_under(stage, [program("foreman"), "start", "-d", "app"], 3)
    stage.run(new_daemon(), translation, **OUTER)
    assert comparable(stage.starts(3), "SUPERVISED_") == comparable(theirs, "SUPERVISED_")
