"""A server that belongs to this process and cannot outlive it."""

from __future__ import annotations

import atexit
import os
import shutil
import subprocess
import sys

from bayou import scratch

CLIENT_VARIABLES = ("SPARK_CONNECT_MODE_ENABLED", "SPARK_HOME", "SPARK_REMOTE")


class Server:
    """It serves until its standard input ends, and only this process holds the other end."""

    warehouse: str | None
    _process: subprocess.Popen[str]
    _url: str

    def __init__(self, command: list[str], warehouse: str | None = None) -> None:
        """`command` is the binary, `serve`, and any more of its arguments."""
        usual = {
            "spark.app.id": f"local-{os.getpid()}",
            "spark.app.name": os.path.basename(sys.argv[0]) or "pyspark-shell",
            "spark.master": "local[*]",
            "spark.connect.session.manager.defaultSessionTimeout": "-1",
        }
        self._command = [*command[:2], *(f"--conf={k}={v}" for k, v in usual.items()), *command[2:]]
        self._command += ["--port=0", "--until-input-ends", "--drain-timeout=0", "--trust-clients"]
        self._owner, self._modules = os.getpid(), os.path.abspath(sys.path[0])
        self._scratch = scratch.choose()
        self._start(warehouse)
        atexit.register(self._end)

    def settings(self) -> dict[str, str]:
        """Those that each of its sessions starts with."""
        given = (it.removeprefix("--conf=") for it in self._command if it.startswith("--conf="))
        return dict(it.split("=", 1) for it in given)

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
        """Starts again, which ends every session, unless it is on that warehouse already and this
        process still has the folder and the environment that it was started with."""
        if (warehouse, self._surroundings()) != (self.warehouse, self._started_in):
            self._stop()
            self._start(warehouse)

    def _surroundings(self) -> tuple[str, dict[str, str]]:
        # The server's workers run this process's functions, and must import what it can.
        search = filter(None, [self._modules, os.environ.get("PYTHONPATH")])
        return os.getcwd(), {
            **{key: value for key, value in os.environ.items() if key not in CLIENT_VARIABLES},
            "PYSPARK_PYTHON": os.environ.get("PYSPARK_PYTHON") or sys.executable,
            "PYTHONPATH": os.pathsep.join(search),
        }

    def _start(self, warehouse: str | None) -> None:
        self.warehouse, self._url, self._started_in = warehouse, "", self._surroundings()
        self._process = subprocess.Popen(
            [*self._command, *([f"--warehouse={warehouse}"] if warehouse else [])],
            env=self._started_in[1],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            # Ctrl-C is for the script, which may catch it and go on using its session.
            start_new_session=True,
        )

    def _stop(self) -> None:
        self._process.terminate()
        self._process.communicate()

    def _end(self) -> None:
        if os.getpid() == self._owner:
            self._stop()
            shutil.rmtree(self._scratch, ignore_errors=True)
