"""The packages that a script needs, and the command that installs each one that is missing."""

from __future__ import annotations

import shlex
import sys

# `patches` leans on private names. On another version it could silently fail to take effect.
TESTED = ("4.0", "4.1", "4.2", "4.3")
CLIENT = "pyspark-client==4.3.0"
DELTA = "delta-spark==4.4.1"
PIP = f"{shlex.quote(sys.executable)} -m pip"

# delta-spark asks for the full pyspark, whose 470 MB of jars nothing here uses.
INSTALL_DELTA = f"{PIP} install --no-deps {DELTA}"
INSTALL_ALL = f"{PIP} install {CLIENT} importlib_metadata && {INSTALL_DELTA}"


def check_client() -> None:
    """Exits with one message unless PySpark's Connect client can be imported."""
    try:
        from pyspark import __version__ as version
    except ImportError as error:
        raise _refusal(f"PySpark cannot be imported ({error})", INSTALL_ALL) from None
    if int(version.partition(".")[0]) < 4:
        command = f"{PIP} uninstall -y pyspark && {INSTALL_ALL}"
        raise _refusal(f"PySpark {version} is too old: bayou needs 4.0 or later", command)
    if ".".join(version.split(".")[:2]) not in TESTED:
        problem = (
            f"bayou run and bayou.session() adapt PySpark {TESTED[0]} to {TESTED[-1]}, and this is "
            f"{version}, which can only connect to bayou serve"
        )
        raise _refusal(problem, f"{PIP} uninstall -y pyspark && {INSTALL_ALL}")
    try:
        import pyspark.sql.connect.session  # noqa: F401
    except ImportError as error:
        command = f"{PIP} install 'pyspark[connect]=={version}'"
        raise _refusal(f"PySpark's Connect client cannot be imported ({error})", command) from None


def advice(error: BaseException) -> str:
    """What to install, if the script failed for want of Delta's package."""
    if isinstance(error, ModuleNotFoundError) and error.name in ("delta", "importlib_metadata"):
        return f"Install it with:\n  {PIP} install importlib_metadata && {INSTALL_DELTA}\n"
    return ""


def _refusal(problem: str, command: str) -> SystemExit:
    return SystemExit(f"[PYSPARK_CLIENT_REQUIRED] {problem}. Run:\n  {command}")
