#!/usr/bin/env python3
"""Plants faults in a copy of the tree and the registry, one at a time. The simulation must catch each."""
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent

# What goes wrong, in which file, and the text that is replaced to make it so.
FAULTS = [
    ("a replacement starts beside the run that is ending", "tree/work.c",
     "QUEUED | DEFERRED, ENDING | VICTIM", "QUEUED | DEFERRED, VICTIM"),
    ("sequential members are stopped all at once", "tree/work.c",
     "last && plan_in_order(group, last) &&", "false &&"),
    ("a gate holds nobody back", "tree/plan.c",
     "gate->index < node->index ?", "gate->index + 1 < node->index ?"),
    ("a group takes one restart too many", "tree/policy.c",
     "spent >= spec->max_restarts", "spent > spec->max_restarts"),
    ("a set restart forgets an operator's stop", "tree/policy.c",
     "return !is_dormant(member) &&", "return !has(member, LEAVING) &&"),
    ("the backoff ends early", "tree/plan.c",
     "tree_now(node->tree) + delay", "tree_now(node->tree) + delay / 2"),
    ("a stop is never answered", "tree/request.c",
     "succeed_all(node, GOAL_DOWN);", ""),
    ("nothing bounds a stop that is slow", "tree/run.c",
     "node->stage = STOP_SLOW;\n        run_arm(node);", "node->stage = STOP_SLOW;"),
    ("a reload restarts a child that it could update in place", "tree/diff.c",
     "change == SPEC_RESTART && diff->condemn", "diff->condemn"),
    ("a reload that is replaced leaves its victims down", "tree/reload.c",
     "!has(node, DOOMED | PLANNED) && !is_dormant(node)", "false"),
    ("a reload does not reorder", "tree/reload.c",
     "wanted.node->rank = i + 1;", ""),
    ("an abandoned child is forgotten", "tree/work.c",
     "member->phase == PHASE_DOWN && !holds_abandoned(member)", "!is_live(member)"),
    ("the end of a run is not fenced", "registry/mirror.c",
     "? LIFECYCLE_COMPLETED : LIFECYCLE_FAILED", "? LIFECYCLE_RUNNING : LIFECYCLE_FAILED"),
]


def simulate(copy):
    """The first failure of the simulation, or None."""
    subprocess.run(["make", "-s", "-j2", "build/unit/test_simulation"], cwd=copy, check=True)
    result = subprocess.run(["build/unit/test_simulation"], cwd=copy, capture_output=True, text=True)
    if result.returncode == 0:
        return None
    return re.search(r":[FE]:all:\w+:0: (.*?)( \(.*)?$", result.stdout, re.M)[1]


def main():
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "project"
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns("build", ".git"))
        assert simulate(copy) is None, "the simulation fails with no fault planted"
        for fault, name, right, wrong in FAULTS:
            file = copy / "supervised" / name
            text = file.read_text()
            assert text.count(right) == 1, f"{name} no longer holds `{right}` once"
            file.write_text(text.replace(right, wrong))
            failure = simulate(copy)
            file.write_text(text)
            missed += failure is None
            print(f"{fault}: {failure or 'NOT CAUGHT'}", flush=True)
    print(f"{len(FAULTS) - missed} passed, {missed} failed")
    return missed > 0


if __name__ == "__main__":
    sys.exit(main())
