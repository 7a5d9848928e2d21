"""Every example in the README and docs/.

A page's blocks run in order in one folder, which holds photo.png and photos/. `python` blocks share a namespace. Of
`sh` blocks, the `codec` commands run. `console` blocks are for what needs a cluster, a data set or minutes: their
`codec` commands are checked against the parser.
"""

import os
import re
import shlex
import subprocess
import sys
import types
from pathlib import Path

import pytest
from PIL import Image
from skimage import data

from codec.cli import build_parser
from pipeline.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:\$ )?(?:\.venv/bin/)?(codec .*)$", re.MULTILINE)
SHELL_SYNTAX = re.compile(r"[|<>&;$*]")

pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture
def examples(tmp_path):
    Image.fromarray(data.astronaut()[:256, 128:384]).save(tmp_path / "photo.png")
    (tmp_path / "photos").mkdir()
    for name in ("astronaut", "chelsea", "coffee", "rocket"):
        Image.fromarray(getattr(data, name)()[100:228, 150:310]).save(tmp_path / f"photos/{name}.png")


@pages
def test_examples_run(page, examples, run, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("MPLBACKEND", "agg")
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    text = page.read_text()
    for block in BLOCK.finditer(text):
        language, body = block[2], re.sub(f"(?m)^{block[1]}", "", block[3])
        if language == "python":
            exec(compile("\n" * text.count("\n", 0, block.start(3)) + body, page, "exec"), vars(module))
        for line in COMMAND.findall(body.replace("\\\n", " ")) if language in ("sh", "bash", "console") else ():
            words = shlex.split(line, comments=True)[1:]
            if language == "console":
                build_parser(words[0]).parse_args(shlex.split(SHELL_SYNTAX.split(line)[0], comments=True)[1:])
            elif SHELL_SYNTAX.search(" ".join(words)):
                subprocess.run(["bash", "-o", "pipefail", "-c", line], check=True)
            else:
                result = run(shlex.join(words))
                assert result.status == 0, f"{line}: {result.err}"


@pages
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []
