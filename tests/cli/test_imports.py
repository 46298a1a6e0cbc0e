"""The engine imports no UI, and the UI no PyTorch."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import datta_engine


def imported_by(*arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}


@pytest.mark.parametrize("command", [[], ["run"], ["watch"], ["replay"]])
def test_help_imports_neither_pytorch_nor_textual(command):
    modules = imported_by("-m", "datta_tui", *command, "--help")
    assert "typer" in modules
    assert not modules & {"torch", "textual"}


def test_the_dashboard_imports_no_pytorch():
    modules = imported_by("-c", "import datta_tui.dashboard.launch, datta_tui.dashboard.replay, datta_tui.headless")
    assert "textual" in modules
    assert "torch" not in modules


def test_the_engine_names_no_ui():
    nodes = [
        node
        for path in Path(datta_engine.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
    ]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    packages = {name.partition(".")[0] for name in names}
    assert "torch" in packages
    assert not packages & {"textual", "rich", "typer", "datta_tui"}
