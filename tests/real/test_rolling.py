"""Debian's gunicorn behind a held socket, replaced and scaled under load."""
import re
import signal
import subprocess

from harness import PATIENCE, free_port, program, until

APPLICATION = """
import os

def application(environ, start_response):
    open(f"served-{os.environ['SUPERVISED_INSTANCE']}-{os.environ['SUPERVISED_EPOCH']}", "w").close()
    start_response("200 OK", [("Content-Length", "2")])
    return [b"ok"]
"""


def wait_until_each_serves(daemon, count):
    rows = daemon.call("status", name="web")["nodes"][1:]
    assert [row["state"] for row in rows] == ["running"] * count
    for number, row in enumerate(rows):
        until((daemon.dir / f"served-{number}-{row['epoch']}").exists, f"a request to web/{number}")
    return {row["pid"] for row in rows}


def test_rolling_restarts_and_scaling_lose_no_request(daemon):
    port = free_port()
    (daemon.dir / "hello.py").write_text(APPLICATION)
    wrk = [program("wrk"), "-t1", "-c8", "-d5m", "--timeout", "30s", f"http://127.0.0.1:{port}/"]
    daemon.start(
        f"""
        [child web]
        command = {program("gunicorn")} hello:application
        directory = @DIR@
        instances = 4
        listen = tcp 127.0.0.1:{port}
        ready = notify
        """
    ).reach("web")

    with subprocess.Popen(wrk, stdout=subprocess.PIPE, text=True) as load:
        try:
            pids = wait_until_each_serves(daemon, 4)
            for _ in range(10):
                assert daemon.ctl("restart", "--rolling", "web").returncode == 0
                old, pids = pids, wait_until_each_serves(daemon, 4)
                assert not old & pids
            for count in (2, 6):
                assert daemon.ctl("scale", "web", str(count)).returncode == 0
                daemon.reach("web")
                wait_until_each_serves(daemon, count)
            assert load.poll() is None
        finally:
            load.send_signal(signal.SIGINT)
        report = load.communicate(timeout=PATIENCE)[0]

    assert int(re.search(r"(\d+) requests in", report)[1]) > 0
    assert "Socket errors" not in report and "Non-2xx" not in report, report
