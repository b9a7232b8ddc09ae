"""Runs a script as `python script.py` would, with a private server behind its SparkSession."""

from __future__ import annotations

import builtins
import os
import sys
from pathlib import Path
from types import ModuleType, TracebackType

from bayou.private import start
from bayou.requirements import advice


def launch(serve: list[str], arguments: list[str]) -> None:
    """`serve` is the command that starts a server, and `arguments` begin with the script."""
    script = os.path.abspath(arguments[0])
    try:
        source = Path(script).read_bytes()
    except OSError as error:
        message = f"[FAILED_READ_FILE] Cannot read the script {arguments[0]}: {error.strerror}."
        raise SystemExit(message) from None
    main = ModuleType("__main__")
    vars(main).update(__file__=script, __builtins__=builtins)
    sys.modules["__main__"] = main
    sys.argv = arguments
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    sys.excepthook = _report
    start(serve)
    exec(compile(source, script, "exec", dont_inherit=True), vars(main))


def _report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Prints a traceback that starts in the script."""
    while trace and trace.tb_frame.f_code.co_filename.startswith("<"):
        trace = trace.tb_next
    sys.__excepthook__(kind, error.with_traceback(trace), trace)
    sys.stderr.write(advice(error))
