"""The tree in conf/webstack, on Debian's PostgreSQL, Redis, gunicorn and nginx."""
import os
import pwd
import signal
import urllib.request

from harness import PATIENCE, ROOT, alive, descendants, free_port, needs_root, program, until
from services import wait_detail

USERS = {
    "app/db": "postgres",
    "app/cache": "redis",
    "app/web/0": "www-data",
    "app/web/1": "www-data",
    "app/counter": "www-data",
    "proxy": "www-data",
}
APP = ["app/db", "app/migrate", "app/cache", "app/web", "app/counter"]


def members(events, *types):
    """The members of `app` that these events name, in order, each once."""
    names = [event["name"] for event in events if event["type"] in types]
    return list(dict.fromkeys(name for name in names if name in APP))


def pids(daemon):
    until(lambda: daemon.ctl("health").returncode == 0, "a healthy tree")
    return {name: row["pid"] for name, row in daemon.rows().items() if name in USERS}


def replace(daemon, victim, last, number=signal.SIGKILL):
    """Signals the victim. Returns the events until `last` is back, and who has a new pid."""
    before = pids(daemon)
    daemon.kill(victim, number)
    events = daemon.events.through(type="child-exited", name=victim)
    events += daemon.events.through(type="child-ready", name=last)
    return events, [name for name, pid in pids(daemon).items() if pid != before[name]]


def visit(port):
    """How many visits the database has stored."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/", timeout=PATIENCE) as reply:
        return int(reply.read().split()[0])


@needs_root
def test_the_stack_starts_recovers_and_stops_in_order(daemon):
    for name in ("/usr/lib/postgresql/15/bin/postgres", "redis-server", "gunicorn", "nginx"):
        program(name)
    program("systemd-notify")
    port = free_port()
    places = {"STATE": daemon.dir / "state", "HTTP_PORT": port}
    places |= {"DB_PORT": free_port(), "CACHE_PORT": free_port()}
    daemon.file = ROOT / "conf/webstack/webstack.ini"
    daemon.start(env=os.environ | {key: str(value) for key, value in places.items()})

    events = daemon.events.through(type="child-ready", name="proxy")
    assert members(events, "child-started") == APP
    for name, pid in pids(daemon).items():
        assert os.stat(f"/proc/{pid}").st_uid == pwd.getpwnam(USERS[name]).pw_uid
    assert visit(port) == 1
    wait_detail(daemon, "app/counter", "1 visits")

    behind_cache = ["app/cache", "app/web/0", "app/web/1", "app/counter"]
    events, replaced = replace(daemon, "app/db", "app/counter")
    assert replaced == ["app/db", *behind_cache]
    assert members(events, "child-exited")[:4] == ["app/db", "app/counter", "app/web", "app/cache"]
    assert members(events, "child-restarted") == APP
    assert visit(port) == 2

    events, replaced = replace(daemon, "app/cache", "app/counter")
    assert replaced == behind_cache
    assert members(events, "child-restarted") == APP[2:]
    assert visit(port) == 3

    for visits, name in enumerate(["app/web/0", "app/counter", "proxy"], 4):
        assert replace(daemon, name, name)[1] == [name]
        assert visit(port) == visits

    events, replaced = replace(daemon, "app/cache", "app/counter", signal.SIGSTOP)
    assert replaced == behind_cache
    sick = next(event for event in events if event["type"] == "child-exited")
    assert (sick["name"], sick["reason"]) == ("app/cache", "failed")
    assert "redis-cli" in sick["detail"] and "no answer" in sick["detail"]
    assert visit(port) == 7

    processes = descendants(daemon.process.pid)
    assert daemon.stop() == 0
    events = daemon.events.through(type="child-exited", name="app/db")
    assert members(events, "child-exited") == ["app/counter", "app/web", "app/cache", "app/db"]
    log = [line for line in daemon.text("stdout").splitlines() if line.startswith("app/db")]
    assert log[-1].endswith("database system is shut down")
    assert not any(map(alive, processes))
