"""Runs the binary on a pseudo-terminal, as a person at a keyboard would."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios

ESCAPES = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]|\r")
# The line editor turns on bracketed paste once it is ready for keys.
READY = b"\x1b[?2004h"


class Terminal:
    def __init__(self, command, home, columns=80):
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, columns, 0, 0))
        self.process = subprocess.Popen(
            command,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env={"TERM": "xterm", "HOME": str(home), "LANG": "C.UTF-8"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)
        self._unread = b""
        self.raw = b""

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def until(self, pattern):
        """The text up to and including a match of the regular expression."""
        while not (found := re.search(pattern, self._unread)):
            try:
                more = os.read(self._ours, 65536)
            except OSError:
                more = b""
            assert more, f"{pattern} never came: {self._unread}"
            self._unread += more
            self.raw += more
        text, self._unread = self._unread[: found.end()], self._unread[found.end() :]
        return ESCAPES.sub("", text.decode(errors="replace"))

    def prompt(self):
        return self.until(re.escape(READY))

    def run(self, keys):
        """Types at the prompt, presses Enter, and returns all that comes before the next prompt."""
        self.type(keys + "\r")
        return self.prompt()

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
