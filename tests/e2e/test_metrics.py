"""`supervisectl metrics`, and the example that lets Prometheus scrape it."""
import os
import subprocess
import time
import urllib.request

from harness import BUILD, PATIENCE, ROOT, SUPERVISECTL, free_port, program, until

TREE = r"""
[child idle]
command = sleep 1000

[child busy]
shell = while :; do :; done
nice = 19

[child q"uo\te{é}]
shell = exit 3
restart = temporary

[group fragile]
max-restarts = 0
restart = temporary

[child fragile/part]
command = sleep 1000
"""


def samples(text):
    lines = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {series: float(value) for series, _, value in lines}


def scrape(daemon, *args):
    result = daemon.ctl("metrics", *args)
    assert result.returncode == 0, result.stderr
    return result.stdout


def of(metric, name, kind="child", more=""):
    return f'supervised_node_{metric}{{name="{name}",kind="{kind}"{more}}}'


def assert_accepted(text):
    check = [program("promtool"), "check", "metrics"]
    result = subprocess.run(check, input=text, capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def eventful(daemon):
    daemon.start(TREE)
    daemon.reach("fragile")
    daemon.kill("idle")
    daemon.event("child-restarted", "idle")
    daemon.kill("fragile/part")
    daemon.reach("fragile", "stopped")
    daemon.reach('q"uo\\te{é}', "stopped")
    return daemon


def test_promtool_accepts_the_metrics(daemon):
    assert_accepted(scrape(eventful(daemon)))


def test_metrics_tell_what_happened(daemon):
    before = time.time()
    seen = samples(scrape(eventful(daemon)))
    assert seen["supervised_up"] == 1
    assert seen[of("state", "idle", more=',state="running"')] == 1
    assert seen[of("state", "idle", more=',state="stopped"')] == 0
    assert seen[of("restarts_total", "idle")] == 1
    assert seen[of("last_exit_code", "idle")] == 137
    assert before - 1 <= seen[of("start_time_seconds", "idle")] <= time.time()
    assert seen[of("memory_bytes", "idle")] > 0
    assert seen[of("give_ups_total", "fragile", "group")] == 1
    assert of("start_time_seconds", "fragile", "group") not in seen
    assert seen[of("last_exit_code", r"q\"uo\\te{é}")] == 3
    assert seen[of("last_exit_failed", r"q\"uo\\te{é}")] == 1
    until(lambda: samples(scrape(daemon, "busy"))[of("cpu_seconds_total", "busy")], "CPU time")


def test_lost_output_is_counted(daemon):
    daemon.start("[child a]\nshell = echo 123456789; exec sleep 1000\nstdout = /dev/full")
    until(lambda: samples(scrape(daemon))[of("lost_log_bytes_total", "a")] == 10, "the loss")


def test_hosts_share_one_exposition_and_a_dead_one_is_down(daemon):
    ssh = daemon.dir / "ssh"
    ssh.write_text(f"""#!/bin/sh
case "$*" in *dead*) exit 255;; esac
exec {SUPERVISECTL} -s {daemon.socket} proxy
""")
    ssh.chmod(0o755)
    daemon.start("[child a]\ncommand = sleep 1000").reach("a")
    hosts = ["-H", "one", "-H", "dead", "-H", "two"]
    result = daemon.ctl("metrics", *hosts, env={**os.environ, "SUPERVISED_SSH": str(ssh)})
    seen = samples(result.stdout)
    assert [seen[f'supervised_up{{host="{host}"}}'] for host in hosts[1::2]] == [1, 0, 1]
    assert seen['supervised_node_state{host="two",name="a",kind="child",state="running"}'] == 1
    assert_accepted(result.stdout)


def test_the_example_serves_metrics_over_http(daemon):
    program("socat")
    port = free_port()
    env = {**os.environ, "METRICS_PORT": str(port), "PATH": f"{BUILD}:{os.environ['PATH']}"}
    daemon.start(f"[supervisor]\ninclude = {ROOT}/conf/metrics.ini", env=env)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def fetch():
        try:
            with direct.open(f"http://127.0.0.1:{port}/metrics", timeout=PATIENCE) as reply:
                return reply.read().decode()
        except OSError:
            return None

    text = until(fetch, "the port")
    assert samples(text)[of("state", "metrics", more=',state="running"')] == 1
    assert_accepted(text)
