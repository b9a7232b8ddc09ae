"""A server that belongs to this process and cannot outlive it."""

from __future__ import annotations

import atexit
import os
import subprocess


class Server:
    """It serves until its standard input ends, and only this process holds the other end."""

    warehouse: str | None
    _process: subprocess.Popen[str]
    _url: str

    def __init__(self, command: list[str]) -> None:
        self._command = [*command, "--port", "0", "--until-input-ends"]
        self._folder = os.getcwd()
        self._owner = os.getpid()
        self._start(None)
        atexit.register(self._stop)

    def url(self) -> str:
        """The address with its token. Waits for the server, and exits if it could not start."""
        if not self._url:
            assert self._process.stdout is not None
            self._url = self._process.stdout.readline().strip().rpartition(" ")[2]
        if not self._url:
            # The server has said why on stderr.
            raise SystemExit(self._process.wait() or 1)
        return self._url

    def move(self, warehouse: str) -> None:
        """Starts again on another warehouse, which ends every session."""
        self._stop()
        self._start(warehouse)

    def _start(self, warehouse: str | None) -> None:
        self.warehouse = warehouse
        self._url = ""
        self._process = subprocess.Popen(
            [*self._command, *([f"--warehouse={warehouse}"] if warehouse else [])],
            cwd=self._folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            # Ctrl-C is for the script, which may catch it and go on using its session.
            start_new_session=True,
        )

    def _stop(self) -> None:
        if os.getpid() == self._owner:
            self._process.terminate()
            self._process.communicate()
