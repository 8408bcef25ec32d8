"""Verilator, Icarus and Yosys: from PATH if new enough, else installed once into the cache."""

import asyncio
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from ..host.errors import DeviceError
from ..host.progress import waiting
from .cache import cache_root

log = logging.getLogger(__name__)

_SHARED_FOLDER = Path("/var/tmp")


@dataclass(frozen=True)
class Requirement:
    version_flag: str
    oldest: str
    purpose: str


REQUIREMENTS = {
    "verilator": Requirement("--version", "5.036", "simulation"),
    "iverilog": Requirement("-V", "12.0", "simulation on Icarus"),
    "yosys": Requirement("-V", "0.60", "synthesis"),
}


@dataclass(frozen=True)
class Tool:
    """A program, with its helpers (`vvp`, `yosys-abc`, a compiler) in the same folder."""

    path: Path
    version: str

    def environment(self) -> dict[str, str]:
        """The environment in which to run the tool, its helpers and what they build."""
        # The tool's folder can hold another python3, which breaks a build under cocotb.
        folders = [str(Path(sys.executable).parent), str(self.path.parent), *os.get_exec_path()]
        return {**os.environ, "PATH": os.pathsep.join(folders)}


def tools_folder() -> Path:
    """In the cache if it can be: the tools hand their own paths to a shell unquoted."""
    for root in (cache_root(), user_cache_path("shiftloom")):
        if re.fullmatch(r"[\w./+@-]+", str(root)):
            return root / "tools"
    root = _SHARED_FOLDER / f"shiftloom-{os.getuid()}"
    root.mkdir(mode=0o700, exist_ok=True)
    status = root.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise DeviceError(f"{root} is not private. Set SHIFTLOOM_CACHE to a path with no spaces.")
    return root / "tools"


def find_tool(name: str) -> Tool | None:
    """The first suitable program of this name on PATH or in the cache. Installs nothing."""
    folders = os.get_exec_path()
    if _finished_mark(name).exists():
        folders.append(str(tools_folder() / name / "bin"))
    requirement = REQUIREMENTS[name]
    for folder in folders:
        if program := shutil.which(name, path=folder):
            version = _version(program, requirement.version_flag)
            if _numbers(version) >= _numbers(requirement.oldest):
                return Tool(Path(program).absolute(), version)
    return None


def require_tool(name: str) -> Tool:
    """The tool `verilator`, `iverilog` or `yosys`, installed first if there is none."""
    if tool := find_tool(name):
        return tool
    with _lock(name):
        tool = find_tool(name) or _install(name)
    if tool is None:
        raise DeviceError(f"{name} was installed in {tools_folder()} but doesn't run. {_own(name)}")
    return tool


def remove_tools() -> None:
    """Remove the tools that were installed into the cache."""
    for name in REQUIREMENTS:
        with _lock(name):
            _remove(name)


def _lock(name: str) -> FileLock:
    return FileLock(tools_folder().with_name("locks") / f"install-{name}")


def _own(name: str) -> str:
    return f"Put {name} {REQUIREMENTS[name].oldest} or newer on PATH."


def _finished_mark(name: str) -> Path:
    # Conda packages record their folder, so they can't be installed elsewhere and renamed.
    return tools_folder() / name / ".finished"


def _remove(name: str) -> None:
    _finished_mark(name).unlink(missing_ok=True)
    shutil.rmtree(tools_folder() / name, ignore_errors=True)


def _version(program: str, flag: str) -> str:
    try:
        answer = subprocess.run([program, flag], capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return "0"
    match = re.search(r"\d+\.\d+", answer)
    return match[0] if match else "0"


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _install(name: str) -> Tool | None:
    oldest, prefix = REQUIREMENTS[name].oldest, tools_folder() / name
    log.warning(
        f"There is no {name} {oldest} or newer on PATH. Installing it from conda-forge into "
        f"{prefix}, once (up to 300 MB to download)."
    )
    _remove(name)
    prefix.mkdir(parents=True)
    # In a process of its own, since its threads would go on writing after a Ctrl-C.
    command = [sys.executable, "-m", __name__, f"{name}>={oldest}", str(prefix)]
    try:
        with waiting(f"Installing {name}", 30):
            subprocess.run(command, check=True, capture_output=True, text=True)
        _finished_mark(name).touch()
    except subprocess.CalledProcessError as error:
        cause = error.stderr.strip().rpartition("\n")[2]
        remedy = f"Check the network and try again, or: {_own(name)}"
        raise DeviceError(f"Couldn't install {name}: {cause}\n{remedy}") from None
    finally:
        if not _finished_mark(name).exists():
            _remove(name)
    return find_tool(name)


async def _download(spec: str, prefix: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    with tempfile.TemporaryDirectory(dir=prefix) as downloads:
        gateway = Gateway(cache_dir=Path(downloads, "index"))
        machine = VirtualPackage.detect()
        records = await solve(["conda-forge"], [spec], gateway, virtual_packages=machine)
        await install(
            records, prefix, Path(downloads), execute_link_scripts=False, show_progress=False
        )


if __name__ == "__main__":
    asyncio.run(_download(sys.argv[1], Path(sys.argv[2])))
