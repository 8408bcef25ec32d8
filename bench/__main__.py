"""Run benchmark cases, each in a process of its own.

A case is a module in bench/cases whose docstring says what it measures. It prints its figures
with `bench.measure.figure`, and fails by raising.
"""

import argparse
import ast
import subprocess
import sys
from pathlib import Path

CASES = {path.stem: path for path in sorted(Path(__file__).parent.glob("cases/[!_]*.py"))}


def summary(name: str) -> str:
    docstring = ast.get_docstring(ast.parse(CASES[name].read_text(encoding="utf-8")))
    return (docstring or "").partition("\n")[0]


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        epilog="cases:\n" + "\n".join(f"  {name:<20}{summary(name)}" for name in CASES),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="all of them by default")
    names = parser.parse_args().cases or list(CASES)
    if unknown := [name for name in names if name not in CASES]:
        parser.error(f"no case {unknown[0]}; choose among {', '.join(CASES)}")
    failed = []
    for name in names:
        print(f"\n== {name}: {summary(name)}", flush=True)
        if subprocess.run([sys.executable, "-m", f"bench.cases.{name}"]).returncode:
            failed.append(name)
    if failed:
        print(f"\nFailed: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
