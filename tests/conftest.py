import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import Daemon  # noqa: E402


@pytest.fixture
def scratch():
    """A folder with a short path, as sockets need, that other users may enter."""
    folder = Path(tempfile.mkdtemp(prefix="sv"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def new_daemon(scratch, request):
    """Makes daemons, not yet started, that are cleaned up after the test."""

    def make(folder=None):
        folder = folder or Path(tempfile.mkdtemp(prefix="d", dir=scratch))
        folder.chmod(0o755)
        daemon = Daemon(folder)
        request.addfinalizer(daemon.close)
        return daemon

    return make


@pytest.fixture
def daemon(new_daemon, scratch):
    return new_daemon(scratch)
