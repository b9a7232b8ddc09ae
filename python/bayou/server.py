"""A server that belongs to this process and cannot outlive it."""

from __future__ import annotations

import atexit
import os
import subprocess
import sys


class Server:
    """It serves until its standard input ends, and only this process holds the other end."""

    warehouse: str | None
    _process: subprocess.Popen[str]
    _url: str

    def __init__(self, command: list[str], warehouse: str | None = None) -> None:
        self._command = [*command, "--port", "0", "--until-input-ends", "--drain-timeout", "0"]
        self._command.append("--trust-clients")
        self._folder = os.getcwd()
        self._owner = os.getpid()
        # The server's workers run this process's functions, and must import what it can.
        search = [os.path.abspath(sys.path[0]), os.environ.get("PYTHONPATH")]
        self._environment = {
            **os.environ,
            "PYSPARK_PYTHON": os.environ.get("PYSPARK_PYTHON") or sys.executable,
            "PYTHONPATH": os.pathsep.join(filter(None, search)),
        }
        self._start(warehouse)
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

    def move(self, warehouse: str | None) -> None:
        """Starts again on another warehouse, which ends every session."""
        self._stop()
        self._start(warehouse)

    def _start(self, warehouse: str | None) -> None:
        self.warehouse = warehouse
        self._url = ""
        self._process = subprocess.Popen(
            [*self._command, *([f"--warehouse={warehouse}"] if warehouse else [])],
            cwd=self._folder,
            env=self._environment,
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
