"""Install Shiftloom as users do, away from the checkout, and run the demo with an empty cache.

With --git it installs the last commit from a git URL instead of a wheel of the work tree.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGED = ("cli", "codegen", "hdl", "host", "sim", "__init__.py", "__main__.py", "py.typed")


def call(*command: str | Path, **options: object) -> None:
    subprocess.run(command, check=True, **options)


def tracked(*paths: str) -> list[str]:
    return subprocess.check_output(["git", "ls-files", *paths], cwd=ROOT, text=True).splitlines()


def build_wheel(scratch: Path) -> Path:
    # From a copy, so that leftovers of earlier builds can't hide a missing file.
    for name in tracked():
        (scratch / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, scratch / "source" / name)
    call(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", scratch, scratch / "source")
    (wheel,) = scratch.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        missing = {f"shiftloom/{name}" for name in tracked(*PACKAGED)} - set(archive.namelist())
    if missing:
        sys.exit(f"The wheel lacks {', '.join(sorted(missing))}. List them in pyproject.toml.")
    return wheel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--git", action="store_true")
    from_git = parser.parse_args().git
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        package = f"git+{ROOT.as_uri()}" if from_git else build_wheel(scratch)
        call(sys.executable, "-m", "venv", scratch / "venv")
        call(scratch / "venv/bin/pip", "install", "-q", package)
        home = scratch / "José's files"
        home.mkdir()
        environment = {**os.environ, "SHIFTLOOM_CACHE": str(scratch / "caché")}
        call(scratch / "venv/bin/shiftloom", "demo", cwd=home, env=environment)


if __name__ == "__main__":
    main()
