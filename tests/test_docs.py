"""The manual is true: its links lead somewhere, its commands parse, and its walk-throughs run."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from shiftloom.cli.main import COMMANDS, build_parser
from shiftloom.sim.demo import FILES

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks(page, language=r"\w*"):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)
    return [text for marked, text in fenced if re.fullmatch(language, marked)]


def commands(page, language=r"\w*"):
    text = "".join(blocks(page, language)).replace("\\\n", "")
    lines = re.findall(r"^(?:\$ )?shiftloom ([^\n&|>]*)", text, re.M)
    return [shlex.split(line, comments=True) for line in lines]


def succeed(cli, words):
    outcome = cli(*words)
    assert outcome.status == 0, outcome.err
    return outcome.out


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere_and_commands_parse(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)", (ROOT / page).read_text("utf-8"))
    assert [link for link in links if not ((ROOT / page).parent / link).exists()] == []
    for words in commands(page):
        build_parser().parse_args(words)


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if page not in (ROOT / "README.md").read_text("utf-8")] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_has_every_option_and_help_has_real_examples(cli, command):
    usage, _, examples = cli(command, "--help").out.partition("examples:")
    _, section = (ROOT / "docs/cli.md").read_text("utf-8").split(f"\n## {command}\n")
    options = set(re.findall(r"--[a-z][a-z-]+", usage)) - {"--help"}
    assert {option for option in options if option not in section.partition("\n## ")[0]} == set()
    for line in re.findall(r"^  shiftloom ([^\n&]*)", examples.replace("\\\n", ""), re.M):
        build_parser().parse_args(shlex.split(line, comments=True))


def test_the_demo_and_the_readmes_commands_on_its_files(cli):
    first, *others = [words for words in commands("README.md") if "shiftNet" not in str(words)]
    assert first == ["demo"]
    accuracy = re.search(r"The accuracy is (.*)%\.", succeed(cli, first))
    assert float(accuracy[1]) >= 90
    assert "Ankle boot" in Path("build/demo/demo/run.html").read_text("utf-8")
    for words in others:
        succeed(cli, words)


def test_the_readmes_cifar_run(cli, data):
    """On the model backend, which other tests show to equal the Verilog."""
    Path("shiftNet").symlink_to(data("shiftnet"))
    generate, run = [words for words in commands("README.md") if "shiftNet" in str(words)]
    succeed(cli, generate)
    assert "The accuracy is 90.625%." in succeed(cli, [*run, "--backend", "model"])


def test_the_tutorial(cli):
    """Without PyTorch, which is large, the demo's model stands in for the exported one."""
    if find_spec("torch"):
        subprocess.run([sys.executable, "-c", *blocks("docs/tutorial.md", "python")], check=True)
    else:
        shutil.copy(FILES / "model.onnx", "net.onnx")
        shutil.copy(FILES / "calibration.npz", "train.npz")
        np.savez("test.npz", **{k: array[:4] for k, array in np.load(FILES / "test.npz").items()})
    for words in commands("docs/tutorial.md", "sh"):
        succeed(cli, words)
    assert np.load("scores.npy").shape[1] == 10


def test_the_python_page(capsys):
    exec("".join(blocks("docs/python.md", "python")), {})
    printed = capsys.readouterr().out
    assert "(32, 10)" in printed and "module fifo" in printed


def test_the_components_example():
    runpy.run_path(ROOT / "examples/edge_filter.py")["main"](Path("filter.v"))
    assert "module edge_filter" in Path("filter.v").read_text()
