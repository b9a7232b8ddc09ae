"""Runs a script as `python script.py` would, with a private server behind its SparkSession."""

from __future__ import annotations

import builtins
import json
import os
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, TracebackType
from typing import TypeVar

from bayou import scratch
from bayou.private import start
from bayou.requirements import advice

T = TypeVar("T")


def main() -> None:
    """The binary gives the command that starts a server. The arguments begin with the script."""
    launch = json.loads(os.environ.pop("BAYOU_LAUNCH"))
    del sys.argv[0]
    sys.modules["__main__"] = ModuleType("__main__")
    sys.excepthook = _report
    run = _module(sys.argv[0]) if launch["is_module"] else _script(sys.argv[0])
    server = start(launch["serve"])
    # The script may import these before it has a session.
    for path in filter(None, server.settings().get("spark.submit.pyFiles", "").split(",")):
        sys.path.insert(1, _readable(scratch.add_module, path))
    run()


def _script(name: str) -> Callable[[], object]:
    script, names = os.path.abspath(name), vars(sys.modules["__main__"])
    source = _readable(lambda _: Path(script).read_bytes(), name)
    names.update(__file__=script, __builtins__=builtins)
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    return lambda: exec(compile(source, script, "exec", dont_inherit=True), names)


def _module(name: str) -> Callable[[], object]:
    sys.path.insert(0, os.getcwd())
    return lambda: runpy.run_module(name, run_name="__main__", alter_sys=True)


def _readable(read: Callable[[str], T], name: str) -> T:
    try:
        return read(name)
    except OSError as error:
        raise SystemExit(
            f"[FAILED_READ_FILE] Cannot read the script {name}: {error.strerror}."
        ) from None


def _report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Prints a traceback that starts in the script."""
    while trace and trace.tb_frame.f_code.co_filename.startswith("<"):
        trace = trace.tb_next
    sys.__excepthook__(kind, error.with_traceback(trace), trace)
    sys.stderr.write(advice(error))
