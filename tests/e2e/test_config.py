"""The file: errors, the forms that people type, limits, and its man page."""
import json
import os
import re
import subprocess
import sys

import pytest
from harness import PATIENCE, ROOT, SUPERVISED, needs_root, program

CHILD = "[child c]\ncommand = true\n"
WIDE = f"env = A={'x' * 65000}\n"
MANUAL = (ROOT / "man" / "supervised.ini.5").read_text()
SHOW = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"


@pytest.fixture
def check(scratch):
    """Runs --check on a text, and returns its exit code and its lines."""

    def run(text, wrapper=(), **environment):
        if text is not None:
            (scratch / "t.ini").write_bytes(text.encode() if isinstance(text, str) else text)
        result = subprocess.run(
            [*wrapper, SUPERVISED, "--check", "-c", "t.ini"],
            cwd=scratch,
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        return result.returncode, result.stderr.splitlines()

    return run


def capped(mebibytes):
    """A wrapper that caps memory and CPU time. A sanitizer fits under neither cap."""
    with open(SUPERVISED, "rb") as binary:
        sanitized = b"__asan_init" in binary.read()
    return () if sanitized else (program("prlimit"), f"--as={mebibytes << 20}", "--cpu=10")


def run_once(daemon, arguments, keys=""):
    """The arguments and the environment that a child is given."""
    daemon.launch(
        f"[child c]\ncommand = {sys.executable} -c '{SHOW}' {arguments}\n"
        f"essential = yes\nstdout = out.json\n{keys}"
    )
    assert daemon.wait() == 0, daemon.text("stderr")
    return json.loads(daemon.text("out.json"))


@pytest.mark.parametrize(
    "text, line, part",
    [
        ("[child c]\ncomand = true", 2, "did you mean `command`?"),
        (CHILD + "autorestart = true", 3, "did you mean `restart`?"),
        (CHILD + "numprocs = 2", 3, "did you mean `instances`?"),
        (CHILD + "process_name = x", 3, "supervisectl import"),
        ("[program:x]\ncommand = a ; b\nautorestart = true", 1, "supervisectl import"),
        ("[chlid c]", 1, "did you mean `child`?"),
        ("command = true", 1, "in no section"),
        ("[child c", 1, "`]` is missing"),
        ("[child c] command = true", 1, "text after `]`"),
        ("[child]", 1, "no name"),
        ("[child a b]", 1, "blank"),
        ("[child -a]", 1, "begins with"),
        ("[child a/../b]", 1, "begins with"),
        (b"[child \xff]", 1, "not UTF-8"),
        ("[child c]", 1, "no `command`"),
        ("[child g/c]\ncommand = true", 1, "add [group g]"),
        (CHILD + "[child c/d]\ncommand = true", 3, "is a child"),
        (CHILD + "[group c]", 3, "repeated from t.ini:1"),
        ("[supervisor]\n[supervisor]", 2, "repeated from t.ini:1"),
        (CHILD + "Command = true", 3, "repeated from line 2"),
        (CHILD + "shell = true", 3, "keep one"),
        (CHILD + "    --verbose", 3, "backslash"),
        (CHILD + "= 1", 3, "key = value"),
        (CHILD + "nice =", 3, "empty"),
        ("[child c]\ncommand = true \\\nuser = nobody", 2, "backslash"),
        ("[child c]\ncommand = true \\", 2, "backslash"),
        ("[child c]\ncommand = true 'a", 2, "not closed"),
        ("[child c]\ncommand = true ; note", 2, "ambiguous"),
        ("[child c]\ncommand = true -a\u00a0b", 2, "no-break space"),
        ("[child c]\ncommand = true \u201ca b\u201d", 2, "curly quote"),
        ('[child c]\ncommand = "sh -c \\"a b\\""', 2, "remove the quotes"),
        ("[child c]\ncommand = true > f", 2, "`shell`"),
        ("[child c]\ncommand = A=1 true", 2, "`env`"),
        ('[child c]\ncommand = ["true", "a"]', 2, "JSON"),
        ("[child c]\ncommand = true $NOT_SET", 2, "`NOT_SET` is not set"),
        ("[child c]\ncommand = no-such-program", 2, "cannot find the program `no-such-program`"),
        ("[child c]\ncommand = ./t.ini", 2, "not an executable"),
        (CHILD + "health = command no-such-program", 3, "cannot find"),
        (CHILD + "stop-command = /no/such", 3, "cannot find"),
        (CHILD + "env-file = gone.env", 1, "gone.env: No such file"),
        (CHILD + "env = A=1 B=2", 3, "several variables"),
        (CHILD + "env = A=rock 'n roll ; note", 3, "not closed"),
        (CHILD + "strategy = one-for-all", 3, "belongs in a group"),
        ("[group g]\nready = notify", 2, "belongs in a child"),
        ("[supervisor]\nrestart = temporary", 2, "belongs in a group or a child"),
        (CHILD + "restart = permanant", 3, "did you mean `permanent`?"),
        (CHILD + "essential = yes\nrestart = permanent", 4, "essential"),
        (CHILD + "shutdown = 1,5s", 3, "not a duration"),
        (CHILD + "health-interval = 0", 3, "at least"),
        (CHILD + "log-size = 0", 3, "`unlimited`"),
        (CHILD + "stdout = NONE", 3, "console, inherit or null"),
        (CHILD + "stdout = consol", 3, "console, inherit or null"),
        (CHILD + "directory = ~/app", 3, "`~`"),
        (CHILD + "user = no-such-user", 3, "no user `no-such-user`"),
        (CHILD + "group = no-such-group", 3, "no group"),
        (CHILD + "user = root:root", 3, "two keys"),
        ("[supervisor]\nadmin-group = no-such-group", 2, "no group"),
        (CHILD + "rlimit = nofiles 1", 3, "did you mean `nofile`?"),
        (CHILD + "ready = notfy", 3, "did you mean `notify`?"),
        (CHILD + "health = exit", 3, "watchdog"),
        (CHILD + "ready = exit\nhealth = tcp :1", 4, "ready-timeout"),
        (CHILD + "ready = tcp db:5432", 3, "numeric"),
        (CHILD + "ready = https://localhost/", 3, "only http://"),
        (CHILD + "listen = tcp 70000", 3, "65535"),
        (CHILD + "listen = tcp ::1:80", 3, "brackets"),
        (CHILD + "listen = 80\nlisten = tcp :80", 3, "twice"),
        (CHILD + "listen = 80\nready = fd 3", 4, "taken by `listen`"),
        (CHILD + "listen = 80\nready = tcp localhost:80", 4, "`notify`"),
        ("[supervisor]\ninclude = gone.ini", 2, "does not exist"),
        ("[supervisor]\ninclude = a/*.ini b/*.ini", 2, "its own `include`"),
        ("[supervisor]\ninclude = *.ini", 2, "loop"),
        (CHILD + "nice = 1\0", 3, "NUL"),
        (CHILD.replace("\n", "\r"), 1, "carriage return"),
        (CHILD.encode("utf-16"), 1, "UTF-16"),
    ],
)
def test_one_mistake_gives_one_error_with_its_line_and_a_hint(check, text, line, part):
    code, lines = check(text)
    assert code == 78
    assert len(lines) == 1 and lines[0].startswith(f"t.ini:{line}: ") and part in lines[0], lines


def test_all_errors_are_listed_in_the_order_of_the_files(check, scratch):
    (scratch / "more.conf").write_text("[child d]\nshell = true\nnice = 99\n")
    code, lines = check(
        "[child g/c]\ncommand = no-such-program\n[group g]\nkill = maybe\noops\n"
        "[supervisor]\ninclude = *.conf\nwindow = soon\n"
    )
    places = [os.path.basename(line.split(": ")[0]) for line in lines]
    assert (code, places) == (78, ["t.ini:2", "t.ini:4", "t.ini:5", "t.ini:8", "more.conf:3"])


def test_no_error_shows_an_environment_value_or_a_control_character(check, scratch):
    (scratch / "e").write_text("A=1\nhunter2\n")
    code, lines = check(
        f"{CHILD}nice = $SECRET\nuser = $SECRET\nenv = A='hunter2\nkill = \x1b[2J\n"
        "[child d]\ncommand = $SECRET\nready = tcp $SECRET\n"
        "[child e]\nshell = true\nenv-file = e\n[child f]\nshell = true\nenv-file = $SECRET\n",
        SECRET="hunter2",
    )
    assert (code, len(lines)) == (78, 8), lines
    assert not re.search("hunter2|\x1b", "".join(lines))


def test_a_file_with_an_error_starts_nothing(daemon):
    daemon.launch("[child a]\nshell = touch @DIR@/ran\n[child b]\nshell = true\nnice = high\n")
    assert daemon.wait() == 78
    assert not (daemon.dir / "ran").exists() and not daemon.socket.exists()


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: None])
def test_the_file_must_be_a_regular_one(check, scratch, make):
    make(scratch / "t.ini")
    code, lines = check(None)
    assert code == 78 and lines[0].startswith("t.ini: cannot be read: ")


def test_files_that_include_each_other_are_refused(check, scratch):
    (scratch / "other.ini").write_text("[supervisor]\ninclude = t.ini\n")
    code, lines = check("[supervisor]\ninclude = other.ini\n", capped(128))
    assert code == 78 and "other.ini:1: " in lines[0] and "loop" in lines[0]


@pytest.mark.parametrize("target, cause", [("t.ini", "loop"), ("link.conf", "levels of symbolic")])
def test_a_link_makes_no_include_loop_either(check, scratch, target, cause):
    (scratch / "link.conf").symlink_to(target)
    code, lines = check("[supervisor]\ninclude = *.conf\n", capped(128))
    assert code == 78 and len(lines) == 1 and cause in lines[0], lines


def test_an_unreachable_budget_is_a_warning(check):
    code, lines = check(f"[supervisor]\nmax-restarts = 20\n{CHILD}")
    assert code == 0 and lines[0].startswith("t.ini:2: warning: ")
    window = re.search("`(window = .*)`", lines[0])[1]
    code, lines = check(f"[supervisor]\nmax-restarts = 20\n{window}\n{CHILD}")
    assert code == 0 and not any("warning" in line for line in lines)


def test_a_file_as_people_type_it_is_the_same_tree(daemon):
    (daemon.dir / "tree.env").touch()
    daemon.start(
        "[group app]\nstrategy = rest-for-one\nshutdown = 90s\nlog-size = 10MiB\n"
        "[child app/db]\ncommand = sleep 1000\nstop-signal = INT\nkill = no\nenv = A=b c\n"
        "env = B=d e\nenv = C=f\nenv-file = tree.env\n"
    )
    daemon.configure(
        "\ufeff; the tree\r\n  [ Group : app ]  # all of it\r\n\tSTRATEGY: Rest_For_One ; why\r\n"
        "  shutdown = '1.5 min'\r\n  Log_Size = 10M\r\n\r\n[CHILD:app/db]\r\n"
        '    command = sleep \\\r\n        1000  # long\r\n    stop_signal = "sigint"\r\n'
        "    kill=Off\r\n    env = A=b c ; note\r\nenv = 'B=d e'\r\nenv = C = \"f\"\r\n"
        "env_file = 'tree.env'"
    )
    assert not any(daemon.call("reload", dry_run=True).values())
    daemon.configure(daemon.file.read_bytes().replace(b"10M", b"11M"))
    assert "app/db" in daemon.call("reload", dry_run=True)["updated"]


def test_percent_signs_and_quoted_semicolons_arrive_as_typed(daemon):
    arguments, _ = run_once(daemon, """%t %(here)s "a ; b" 'c ;d # e' 100%""")
    assert arguments == ["%t", "%(here)s", "a ; b", "c ;d # e", "100%"]


def test_quotes_that_matter_are_kept(daemon):
    values = {"A": "'x'", "B": " y", "C": "1 D=2", "E": "$HOME", "F": "a\n"}
    keys = """env = A="'x'"\nenv = "B= y"\nenv = C='1 D=2'\nenv = E="\\x24HOME"\nenv = F="a\\n"\n"""
    assert values.items() <= run_once(daemon, "", keys)[1].items()


def test_a_long_line_arrives_whole(daemon):
    word = "x" * 60000
    assert run_once(daemon, word, f"; {'.' * 197}user=no-such-user\n")[0] == [word]


def test_words_see_env_and_env_sees_the_env_file(daemon):
    (daemon.dir / "c.env").write_bytes(b'export A="one two" # note\r\nB=${A}!\r\n')
    arguments, environment = run_once(
        daemon, '$A "$C" $SUPERVISED_NAME', "env = C=$B?\nenv-file = c.env\n"
    )
    assert arguments == ["one", "two", "one two!?", "c"]
    assert environment["B"] == "one two!"


@pytest.mark.parametrize("key", ["user", "group"])
def test_a_missing_account_fails_only_the_starts_that_need_it(daemon, key):
    daemon.start(
        f"[group g]\n{key} = $WHO\n[child g/a]\nshell = touch @DIR@/ran\nrestart = temporary\n"
        "[child b]\ncommand = sleep 1000\n",
        env={**os.environ, "WHO": "hunter2"},
    )
    exited = daemon.event("child-exited", "g/a")
    assert (exited["reason"], exited["detail"]) == ("failed", f"there is no {key} `$WHO`")
    daemon.reach("b")
    changes = daemon.call("reload")
    assert changes["restarted"] == changes["updated"] == []
    assert "tree.ini:2: warning: " in daemon.text("stderr")
    assert not (daemon.dir / "ran").exists() and "hunter2" not in daemon.text("stderr")
    refusal = daemon.rpc.refusal("start-child", name="c", spec={"shell": ":", key: "no-such"})
    assert refusal.name == "invalid-spec"


@needs_root
def test_an_earlier_step_may_create_the_user_and_the_group(daemon):
    for name in ("passwd", "group"):
        (daemon.dir / name).write_text("")
    private = 'for f in passwd group; do mount --bind "$0/$f" /etc/$f || exit; done; exec "$@"'
    daemon.start(
        "[child add]\nready = exit\n"
        "shell = echo late:x:54321:54321::/home/late:/bin/sh > @DIR@/passwd; \\\n"
        "    printf 'staff:x:54322:\\nmore:x:54323:late\\n' > @DIR@/group\n"
        "[group g]\nuser = late\nstdout = out\n[child g/a]\ngroup = staff\n"
        "shell = echo $(id -u) $(id -G) $HOME > /dev/stdout; exec sleep 1000\n",
        wrapper=(program("unshare"), "--mount", "sh", "-c", private, daemon.dir),
    )
    assert daemon.wait_text("out") == "54321 54322 54323 /home/late\n"
    assert daemon.call("reload")["restarted"] == []


@pytest.mark.parametrize("keys", ["", "instances = 2\n"])
def test_a_reload_stops_no_child_for_a_missing_user(daemon, keys):
    tree = f"[group g]\n[child g/db]\ncommand = sleep 1000\n{keys}"
    daemon.start(tree).reach("/")
    pids = [row.get("pid") for row in daemon.rows().values()]
    daemon.configure("[supervisor]\nuser = no-such-user\n" + tree)
    assert "tree.ini:4: `g/db` could not start again" in daemon.rpc.refusal("reload").message
    assert [row.get("pid") for row in daemon.rows().values()] == pids
    daemon.configure(tree + "[child new]\nshell = :\nuser = no-such-user\nautostart = no\n")
    assert daemon.call("reload")["added"] == ["new"]


def nested(depth):
    return "".join(f"[group {'/'.join('g' * level)}]\n" for level in range(1, depth + 1))


def comments(size):
    return ((b";" * 1023 + b"\n") * (size // 1024)).ljust(size, b";")


@pytest.mark.parametrize(
    "make, limit, cause",
    [
        (lambda n: "".join(f"[child c{i}]\nshell = :\n" for i in range(n)), 100000, "100000"),
        (lambda n: f"{CHILD}instances = {n - 1}", 100000, "100000"),
        (nested, 16, "limit of 16"),
        (lambda n: f"{nested(n - 2)}[child {'g/' * (n - 2)}c]\nshell = :\ninstances = 1", 16, "16"),
        (lambda n: f"[group {'n' * n}]", 255, "255 bytes"),
        (lambda n: f"[child {'n' * (n - 3)}]\nshell = :\ninstances = 100", 255, "255 bytes"),
        (lambda n: f"[child c]\nshell = {'x' * n}", 65536, "64 KiB"),
        (lambda n: f"[child c]\nshell = {'x' * (n - 9)}\\\n{'x' * 9}", 65536, "64 KiB"),
        (comments, 64 << 20, "64 MiB"),
        (lambda n: CHILD + "env = A=x\n" + "env = A=$A$A\n" * n, 16, "64 KiB"),
        (lambda n: CHILD + "env = A=" + "${NO:-" * n + "}" * n, 16, "16 deep"),
        (lambda n: f"[child c]\n{WIDE}command = true {'$A' * n}", 16, "1 MiB"),
        (lambda n: CHILD + WIDE + "".join(f"env = B{i}=$A\n" for i in range(n)), 63, "4 MiB"),
        (lambda n: f"{CHILD}listen = unix /{'s' * (n - 1)}", 107, "107 bytes"),
    ],
    ids="""nodes instances depth instance-depth name instance-name value joined size growth
        defaults command environment socket""".split(),
)
def test_each_limit_can_be_reached_but_not_passed(check, make, limit, cause):
    code, lines = check(make(limit), capped(128))
    assert code == 0, lines
    code, lines = check(make(limit + 1), capped(128))
    assert code == 78 and len(lines) == 1 and cause in lines[0], lines


@pytest.mark.parametrize("name, text, limit, cause", [
    ("b.conf", "[supervisor]\ninclude = *.conf\n".ljust(32 << 20, ";"), 32 << 20, "64 MiB"),
    ("c.env", CHILD + "env-file = c.env", 1 << 20, "1 MiB"),
], ids=["include", "env-file"])
def test_other_files_have_a_limit_too(check, scratch, name, text, limit, cause):
    (scratch / name).write_bytes(comments(limit).replace(b";", b"#"))
    assert check(text, capped(128))[0] == 0
    (scratch / name).write_bytes(comments(limit + 1).replace(b";", b"#"))
    code, lines = check(text, capped(128))
    assert code == 78 and len(lines) == 1 and f"{name}: " in lines[0] and cause in lines[0], lines


def test_a_small_file_cannot_multiply_into_much_memory(check):
    def inheriting(count):
        children = (f"[group g{i}]\nenv = B={i}\n" for i in range(count))
        return "[supervisor]\n" + "env = A=\n" * 50000 + "".join(children)

    assert check(inheriting(330), capped(256))[0] == 0
    code, lines = check(inheriting(50000), capped(256))
    assert code == 78 and len(lines) == 1 and "128 MiB" in lines[0], lines[:3]


def test_runaway_expansion_at_a_start_fails_that_child_alone(daemon):
    (daemon.dir / "c.env").write_text("A=x\n" + "A=$A$A\n" * 100)
    daemon.start(f"{CHILD}env-file = c.env\n[child d]\ncommand = sleep 1000", wrapper=capped(256))
    detail = daemon.event("child-exited", "c")["detail"]
    assert "c.env:18: " in detail and "64 KiB" in detail
    daemon.reach("d")


def test_a_flood_of_errors_is_cut_off_aloud(check):
    code, lines = check(b"oops\n" * 5000000, capped(128))
    assert (code, len(lines)) == (78, 1001) and "stopped after 1000 errors" in lines[-1]


def test_the_manual_describes_exactly_the_keys_that_exist():
    table = (ROOT / "supervised" / "spec" / "keys.c").read_text()
    keys = dict(re.findall(r'\{ "([a-z-]+)", TYPE_\w+,\s+(\S)', table))
    described = dict(re.findall(r"^\.It Ic ([a-z-]+) No (\*?)", MANUAL, re.MULTILINE))
    assert len(keys) == table.count(" TYPE_")
    assert described == {key: "*" if home == "I" else "" for key, home in keys.items()}


def test_the_manuals_examples_lack_nothing_but_programs_and_users(check):
    examples = re.findall(r"^\.Bd -literal.*?\n(.*?)^\.Ed", MANUAL, re.MULTILINE | re.DOTALL)
    assert examples
    for example in examples:
        _, lines = check(example.replace("\\e", "\\"))
        assert [line for line in lines if not re.search("cannot find the|is no user", line)] == []
