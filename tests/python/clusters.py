"""A scheduler and its executors, as processes on loopback."""

import os
import re
import subprocess

TASK = re.compile(r"finished a task .* rows=(\d+) bytes=(\d+)")


class Process:
    def __init__(self, command, log, env):
        self.log = log
        with log.open("w") as errors:
            pipes = {"stdout": subprocess.PIPE, "stderr": errors, "text": True}
            self.process = subprocess.Popen(command, env={**os.environ, **env}, **pipes)
        line = self.process.stdout.readline()
        assert line, log.read_text()
        self.url = line.split()[-1]

    def tasks(self):
        """The rows and the bytes that each finished task gave."""
        return [tuple(map(int, task)) for task in TASK.findall(self.log.read_text())]

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(timeout=60) == 0, self.log.read_text()


class Cluster:
    """`shared` are arguments for every process. Executors spill and shuffle in `scratch`."""

    def __init__(self, binary, folder, *shared, port=0):
        self.binary, self.folder, self.shared, self.all = binary, folder, shared, []
        self.scratch = folder / "scratch"
        self.scratch.mkdir(parents=True)
        self.scheduler = self.start("scheduler", "--port", str(port))
        self.url = self.scheduler.url
        self.executors = []

    def start(self, role, *arguments, env=None):
        command = [self.binary, "cluster", role, "--log-level", "info", *self.shared, *arguments]
        log = self.folder / f"{role}-{len(self.all)}.log"
        self.all.append(Process(command, log, {"TMPDIR": str(self.scratch), **(env or {})}))
        return self.all[-1]

    def grow(self, count, *arguments, env=None):
        for _ in range(count):
            own = ["--scheduler", self.url, "--cores", "1", *arguments]
            self.executors.append(self.start("executor", *own, env=env))
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for member in self.all:
            member.kill()
            assert "panicked" not in member.log.read_text()
