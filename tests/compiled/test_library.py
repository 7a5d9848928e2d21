"""Where machine code comes from: the package, the user's cache, or the source."""

import os
import subprocess
import sys

import pytest

from codec.compiled.processors import PROCESSORS, host_processor, runs_here

SOURCE = """
from codec.compiled import kernel

@kernel
def scaled(number: int) -> int:
    return {} * number
"""
CALL = "import sys, tiny; print(tiny.scaled(7), 'numba' in sys.modules)"
NO_TOOLS = "import sys; sys.executable = '/no/such/python'; "  # nothing can be compiled then
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); "


@pytest.fixture
def python(tmp_path):
    """Runs Python beside the package `tiny`, with an empty cache."""
    (tmp_path / "tiny").mkdir()
    (tmp_path / "tiny/__init__.py").write_text(SOURCE.format(3))

    def run(*arguments, **variables):
        variables = os.environ | {"CODEC_CACHE": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"} | variables
        result = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        return (result.stdout + result.stderr).strip()

    return run


def test_built_kernels_need_no_compiler_and_write_nothing(python, tmp_path):
    assert python("-m", "codec.compiled.building", "tiny") == ""
    for processor in filter(runs_here, PROCESSORS):
        assert python("-c", NO_TOOLS + CALL, CODEC_PROCESSOR=processor.name) == "21 False"
    assert not (tmp_path / "cache").exists()

    # On another operating system, only the last step is left.
    for path in (tmp_path / "tiny/_built").glob("*.o"):
        path.write_bytes(path.read_bytes()[:-9])
    assert python("-c", CALL) == "21 False"
    assert [path.suffix for path in (tmp_path / "cache").iterdir()] == [".o"]

    (tmp_path / "tiny/__init__.py").write_text(SOURCE.format(4))
    assert python("-c", CALL) == "28 False"


def test_the_cache_serves_later_runs_and_is_mended_when_damaged(python, tmp_path):
    assert python("-c", CALL, NUMBA_DISABLE_JIT="1") == python("-c", NO_TOOLS + CALL) == "21 False"
    (machine_code,) = (tmp_path / "cache").glob("*.o")
    whole = machine_code.read_bytes()
    for damaged in (b"", whole[:200], whole[:100] + bytes([whole[100] ^ 1]) + whole[101:]):
        machine_code.write_bytes(damaged)
        assert python("-c", CALL) == "21 False"
        assert machine_code.read_bytes() == whole


def test_a_full_cache_costs_only_time(python, tmp_path):
    assert python("-c", FULL_DISK + CALL) == "21 False"
    assert not list((tmp_path / "cache").iterdir())


def test_a_home_that_cannot_be_written_costs_only_time(python):
    assert python("-c", CALL, CODEC_CACHE="", HOME="/dev/null", XDG_CACHE_HOME="") == "21 False"


def test_a_kernel_that_does_not_compile_is_reported_with_the_cause(python, tmp_path):
    (tmp_path / "tiny/__init__.py").write_text(SOURCE.format("open('file')"))
    output = python("-c", CALL)
    assert "Untyped global name 'open'" in output and "cannot compile the kernels of tiny" in output


def test_a_processor_that_this_is_not_is_refused(python):
    output = python("-c", CALL, CODEC_PROCESSOR="z80")
    assert f"CODEC_PROCESSOR is 'z80', but this machine runs only {host_processor().name}" in output
