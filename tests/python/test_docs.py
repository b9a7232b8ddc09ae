"""The README's commands run, the settings page agrees with the code, and links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text("utf-8")
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
COMMANDS = [
    shlex.split(line, comments=True)
    for block in re.findall(r"```sh\n(.*?)```", README, re.S)
    for line in block.splitlines()
]
SETTINGS = dict(
    re.findall(
        r"^\| `([\w.*]+)`[^|]*\| ?([^|]*?) ?\|", (ROOT / "docs/configuration.md").read_text(), re.M
    )
)


def test_the_readme_s_bayou_commands_run_in_their_order(binary, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    environment = {**os.environ, "PYSPARK_DRIVER_PYTHON": sys.executable}
    printed = {}
    for program, *arguments in COMMANDS:
        if program == "bayou":
            command = [binary, *arguments]
            done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
            assert done.returncode == 0, done.stderr.decode()
            printed[arguments[0]] = done.stdout.decode()
    assert "MERGE" in printed["inspect"]
    assert all("Tide Tables" in printed[command] for command in ["run", "sql", "diff"])


def test_the_readme_s_other_commands_name_what_is_there():
    """These build bayou. `scripts/check-install` runs the install."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    installs = [["pip", "install", f".[{extra}]"] for extra in project["optional-dependencies"]]
    for command in COMMANDS:
        assert command[0] == "bayou" or command in installs or os.access(ROOT / command[0], os.X_OK)


def keys_in(*folders):
    files = [file for folder in folders for file in (ROOT / "crates" / folder).rglob("*.rs")]
    keys = re.findall(r'"((?:spark|bayou)\.\w+\.[\w.]+)"', "".join(f.read_text() for f in files))
    return {f"{key}*" if key.endswith(".") else key for key in keys}


def test_the_settings_page_has_every_setting_and_no_other():
    assert keys_in("session/src/settings", "streams/src") - set(SETTINGS) == set()
    assert set(SETTINGS) - keys_in("session/src", "streams/src", "server/src", "bayou/src") == set()


def test_the_settings_page_gives_the_real_defaults(bayou):
    stated = {key.replace("*", "any"): it[1:-1] for key, it in SETTINGS.items() if it[:1] == "`"}
    shown = bayou("-e", ";".join(f"SET {key}" for key in stated)).stdout
    assert dict(re.findall(r"^\|(\w+\.[\w.]+) *\|(\S*) *\|$", shown, re.M)) == stated


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    assert [
        page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in README
    ] == []
