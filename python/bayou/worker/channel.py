"""A worker's start, and its frames. It needs only the standard library, to report the rest."""

from __future__ import annotations

import importlib
import os
import select
import signal
import struct
import sys
import threading
import traceback

HEADER = struct.Struct("<cQ")
READY, FAILED = b"V", b"X"


class Channel:
    def __init__(self) -> None:
        """Takes the socket away from standard input, where the user's code might read it."""
        self._socket = os.dup(0)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        self._reader = os.fdopen(self._socket, "rb", closefd=False)
        self._writer = os.fdopen(self._socket, "wb", closefd=False)
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        """Ends the process with the server, whatever the user's code is doing."""
        poll = select.poll()
        poll.register(self._socket, select.POLLHUP)
        poll.poll()
        os._exit(0)

    def send(self, tag: bytes, body: bytes | memoryview = b"") -> None:
        self._writer.write(HEADER.pack(tag, len(body)))
        self._writer.write(body)
        self._writer.flush()

    def receive(self) -> tuple[bytes, bytes]:
        header = self._reader.read(HEADER.size)
        if len(header) < HEADER.size:
            os._exit(0)
        tag, length = HEADER.unpack(header)
        return tag, self._reader.read(length)

    def fail(self, error: BaseException) -> None:
        """Sends a traceback without the worker's own frames."""
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [it for it in report.stack if not it.filename.startswith("<bayou.")]
        self.send(FAILED, "".join(report.format()).encode(errors="backslashreplace"))


def add_import_paths(paths: list[str]) -> None:
    sys.path[:0] = [path for path in paths if path not in sys.path]
    if paths:
        importlib.invalidate_caches()


def start(served: str) -> None:
    # A terminal's Ctrl-C is for the server, which then ends its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Without one, PySpark takes the process for a run of its own doctests.
    sys.modules["__main__"].__file__ = "<bayou.worker>"
    channel, version = Channel(), "{}.{}".format(*sys.version_info)
    try:
        module = importlib.import_module(served)
    except Exception as error:
        channel.send(FAILED, f"Python {version} says {error!r}".encode())
        return
    sys.path.append(os.getcwd())
    channel.send(READY, version.encode())
    module.serve(channel)
