"""The files that the project shows to its users."""
import re

import pytest
from harness import ROOT, free_port

README = (ROOT / "README.md").read_text()


def block(language):
    return re.search(rf"```{language}\n(.*?)```", README, re.S)[1]


def test_example_tree_runs_and_restarts_as_its_comments_say(daemon):
    daemon.start((ROOT / "conf/example.ini").read_text()).reach("/")
    daemon.wait_text("stdout", "shop/workers/web/1 | serving as instance 1\n")
    clock = daemon.row("clock")["pid"]
    assert daemon.ctl("signal", "shop/database", "KILL").returncode == 0
    events = daemon.events.through(type="child-restarted", name="shop/workers")
    restarted = [event["name"] for event in events if event["type"] == "child-restarted"]
    assert restarted == ["shop/database", "shop/migrate", "shop/workers"]
    assert daemon.row("clock")["pid"] == clock


def test_readme_tree_gives_the_status_that_the_readme_shows(daemon):
    daemon.start(block("ini").replace("8080", str(free_port())), cwd=daemon.dir).reach("/")

    def shape(status):
        return [re.sub(r"[\d.]+[a-z]*", "N", line).lstrip("├└─ ").split() for line in status.splitlines()]

    assert shape(daemon.ctl("status").stdout) == shape(block("console"))[1:]


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))],
                         ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
