"""Types at a program and reads its screen."""
import os
import select
import time

from harness import PATIENCE


class Screen:
    """The far end of a terminal or a serial line."""

    def __init__(self, fd, patience=PATIENCE):
        self.fd = fd
        self.patience = patience
        self.unread = ""

    def type(self, text):
        os.write(self.fd, text.encode())

    def expect(self, part):
        """What is shown up to `part`, without carriage returns."""
        deadline = time.monotonic() + self.patience
        while part not in self.unread:
            left = deadline - time.monotonic()
            shown = left > 0 and select.select([self.fd], [], [], left)[0]
            data = shown and os.read(self.fd, 4096)
            assert data, f"no {part!r} in:\n{self.unread[-4000:]}"
            self.unread += data.decode(errors="replace").replace("\r", "")
        before, _, self.unread = self.unread.partition(part)
        return before
