"""One module for each benchmark case."""

import sys
from pathlib import Path

# Cases share the tests' models and checks, which import each other by bare name.
sys.path.append(str(Path(__file__).parents[2] / "tests"))
