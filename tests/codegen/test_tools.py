import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from shiftloom import DeviceError
from shiftloom.codegen import tools


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("SHIFTLOOM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", os.pathsep.join(str(tmp_path / name) for name in ("old", "new")))


def program(path, answer):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho '{answer}'\n")
    path.chmod(0o755)
    return path


def test_an_old_version_is_passed_over(tmp_path):
    program(tmp_path / "old/verilator", "Verilator 5.006 2023-01-22 rev (Debian 5.006-3)")
    assert tools.find_tool("verilator") is None
    new = program(tmp_path / "new/verilator", "Verilator 5.040 2025-08-30")
    tool = tools.require_tool("verilator")
    assert (tool.path, tool.version) == (new, "5.040")
    assert shutil.which("verilator", path=tool.environment()["PATH"]) == str(new)


def test_our_python_comes_before_the_tools_own(tmp_path):
    program(tmp_path / "new/python3", "")
    path = tools.Tool(tmp_path / "new/verilator", "5.040").environment()["PATH"]
    assert Path(shutil.which("python3", path=path)).parent == Path(sys.executable).parent


def test_tools_avoid_a_path_that_a_shell_would_split(tmp_path, monkeypatch):
    monkeypatch.setattr(tools, "_SHARED_FOLDER", tmp_path)
    monkeypatch.setenv("SHIFTLOOM_CACHE", str(tmp_path / "my cache"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "josé"))
    assert tools.tools_folder() == tmp_path / "josé/shiftloom/tools"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "o'neil"))
    assert tools.tools_folder() == tmp_path / f"shiftloom-{os.getuid()}/tools"
    tools.tools_folder().parent.chmod(0o777)
    with pytest.raises(DeviceError, match="not private"):
        tools.tools_folder()


def test_a_half_installed_tool_is_not_used():
    program(tools.tools_folder() / "yosys/bin/yosys", "Yosys 0.69")
    assert tools.find_tool("yosys") is None


@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (subprocess.CalledProcessError(1, "", stderr="no network"), DeviceError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_an_install_is_announced_and_a_failed_one_removed(failure, raised, monkeypatch, caplog):
    def download(command, **options):
        assert "Installing it from conda-forge" in caplog.text
        program(Path(command[-1], "bin/yosys"), "Yosys 0.69")
        raise failure

    monkeypatch.setattr(subprocess, "run", download)
    with pytest.raises(raised):
        tools.require_tool("yosys")
    assert list(tools.tools_folder().iterdir()) == []


def test_doctor_shows_what_is_found_and_how_to_get_the_rest(cli, tmp_path):
    found = program(tmp_path / "new/iverilog", "Icarus Verilog version 12.0 (stable)")
    shown = cli("doctor").out
    assert str(found) in shown
    assert "shiftloom doctor --install verilator" in shown
