import shutil
import subprocess

import pytest

C_FLAGS = "-std=c99 -pedantic -Wall -Wextra -Wconversion -Wshadow -Werror"


@pytest.fixture
def compile_c():
    """Compile C files with warnings as errors, and return the path of the binary."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")

    def run_compiler(source, *arguments):
        binary = source.with_suffix(".bin")
        subprocess.run(
            ["cc", *C_FLAGS.split(), source, *arguments, "-lm", "-o", binary], check=True
        )
        return binary

    return run_compiler
