"""The package as users get it. The new environments borrow this one's libraries, so nothing is downloaded."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from PIL import Image

from pipeline.helpers import ROOT, tree

PACKAGES = {"codec": "codec", "codec_image": "plugins/codec_image", "codec_material": "plugins/codec_material"}
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


def run(*command, folder):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output(command, cwd=folder, env=variables, text=True)


def sources(folder):
    return {name: contents for name, contents in tree(folder).items() if not re.search("__pycache__|_built/", name)}


@pytest.fixture
def project(tmp_path):
    """A copy of what a clone holds, since building leaves files in the folder."""
    folder = tmp_path / "project"
    for source in PACKAGES.values():
        shutil.copytree(ROOT / source, folder / source, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "setup.py", "pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def install(requirement, project, home):
    """Returns the folder that the packages went to, having checked that they are complete."""
    venv.create(home, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    for library in Path(sysconfig.get_path("purelib")).iterdir():
        if not re.search("shapley|^codec|__pycache__", library.name):
            (site / library.name).symlink_to(library)
    run(home / "bin/python", "-m", "pip", "install", *OFFLINE, "--no-compile", requirement, folder=home)
    for package, source in PACKAGES.items():
        installed, expected = sources(site / package), sources(project / source)
        assert sorted(installed) == sorted(expected) and installed == expected
    assert not (site / "plugins").exists()
    return site


def check_first_use(home, site, photo):
    """Nothing can be written, as in a read-only container, and nothing can be compiled."""
    Image.fromarray(photo).save(home / "photo.png")
    examples = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL)
    examples = ["import os, sys; os.environ['CODEC_CACHE'] = sys.executable = os.devnull", examples[0]]
    check = "import codec; codec.encode('photo.png', model='cae', k=1); assert 'numba' not in sys.modules\n"
    check += "print(codec.__file__, *codec.models(), codec.decode(codec.encode('photo.png', k=22)).width)"
    output = run(home / "bin/python", "-c", "\n".join([*examples, check]), folder=home)
    assert output.splitlines()[-1] == f"{site / 'codec/__init__.py'} cae image material 128"
    assert "render" in run(home / "bin/codec", "--help", folder=home)


def test_a_wheel_installs_and_runs(project, tmp_path, photo):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, project, folder=tmp_path)
    (wheel,) = tmp_path.glob("shapley_codec-*-py3-none-any.whl")
    check_first_use(tmp_path / "home", install(wheel, project, tmp_path / "home"), photo)


def test_a_git_url_installs_and_runs(project, tmp_path, photo):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init", "--initial-branch=main"], ["add", "."], ["commit", "-m", "Add the project"]):
        run("git", *identity, *command, folder=project)
    check_first_use(tmp_path / "home", install(f"git+{project.as_uri()}", project, tmp_path / "home"), photo)
