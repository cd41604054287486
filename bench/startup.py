"""Importing and compiling, each in a fresh process."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from .harness import Row, Section, Target

DEMO = Path(__file__).parents[1] / "examples" / "digits.py"
IMPORT = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"
COMPILE = f"""
import json, runpy
from nbgrad._backend.cpu.compiler import statistics
runpy.run_path({str(DEMO)!r}, run_name="__main__")
print(json.dumps(statistics))
"""


def last_line(program: str, **variables: str) -> Any:
    """What a program prints last, as JSON."""
    command = [sys.executable, "-c", program]
    output = subprocess.check_output(command, env=os.environ | variables, text=True)
    return json.loads(output.splitlines()[-1])


def run() -> Section:
    """The import, and the demo with an empty kernel cache and then a full one."""
    names = ("nbgrad", "torch", "numpy")
    row = Row("import", {n: min(last_line(IMPORT.format(n)) for _ in range(5)) for n in names})
    with tempfile.TemporaryDirectory() as cache:
        first, second = (last_line(COMPILE, NBGRAD_CACHE_DIR=cache) for _ in range(2))
    targets = [
        Target("import", row.ratio(), 2),
        Target("Seconds compiling in the demo's first run", first["compile_seconds"], 10, True),
        Target("Kernels compiled in its second run", second["compiled"], 0, True),
    ]
    return Section([row], targets)
