"""Builds the kernels along with the package. Everything else is in setup.cfg."""

import os
import subprocess
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithKernels(build_py):
    def run(self) -> None:
        super().run()
        packages = [name for name in self.packages if name.endswith((".compiled", ".kernels"))]
        roots, options = [self.build_lib], []
        if self.editable_mode:  # the checkout itself is installed, and will only run here
            roots, options = [str(Path(folder).parent) for folder in self.package_dir.values()], ["--here"]
        path = os.pathsep.join([*roots, *sys.path])
        command = [sys.executable, "-P", "-m", "codec.compiled.building", *options, *packages]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}, check=True)


setup(cmdclass={"build_py": BuildWithKernels})
