"""Time CUDA ops beside a device-to-device copy and, if it has CUDA, PyTorch."""

from __future__ import annotations

import argparse
import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import nbgrad
from nbgrad._backend.cuda.driver import numba_cuda

from .harness import Target

BANDWIDTH_TARGET, FUSED_TARGET = 0.85, 3.0


def ten_operations(x: Any, y: Any, lib: Any = math) -> Any:
    """The same formula for numbers and for tensors."""
    return lib.tanh(x * y + 0.5) * lib.exp(-(x * x)) + lib.sin(y) * x


fused = nbgrad.elementwise(lambda x, y: ten_operations(x, y))


def _forward_and_backward(lib: Any, x: Any, y: Any) -> Any:
    a, b = x.detach().requires_grad_(), y.detach().requires_grad_()
    result = fused(a, b) if lib is nbgrad else ten_operations(a, b, lib)
    return lib.autograd.grad(result, (a, b), y)[0]


# For each row: how many arrays of full size it moves, if it is elementwise, and its step.
FUSED = "ten operations, forward and backward"
ROWS: dict[str, tuple[int, Callable[..., Any]]] = {
    "x + y": (3, lambda lib, x, y: x + y),
    "x * 0.5": (2, lambda lib, x, y: x * 0.5),
    "x.neg_()": (2, lambda lib, x, y: x.neg_()),
    "relu(x)": (2, lambda lib, x, y: x.relu()),
    "exp(x)": (2, lambda lib, x, y: x.exp()),
    "tanh(x)": (2, lambda lib, x, y: x.tanh()),
    "x + row": (2, lambda lib, x, y: x + y[0]),
    "x.t().contiguous()": (0, lambda lib, x, y: x.t().contiguous()),
    "x.abs().sum()": (0, lambda lib, x, y: x.abs().sum()),
    "x.sum(0)": (0, lambda lib, x, y: x.sum(0)),
    "x.softmax(1)": (0, lambda lib, x, y: x.softmax(1)),
    "x[:1024] @ y": (0, lambda lib, x, y: x[:1024] @ y),
    "16 elements of x + y": (0, lambda lib, x, y: x[0, :16] + y[0, :16]),
    FUSED: (0, _forward_and_backward),
}


def seconds(step: Callable[[], object], repeats: int) -> float:
    """The time of a step, in the best of three runs. Waiting for the GPU is timed too."""
    step()
    times = []
    for _ in range(3):
        nbgrad.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            step()
        nbgrad.cuda.synchronize()
        times.append((time.perf_counter() - start) / repeats)
    return min(times)


def libraries() -> list[Any]:
    """nbgrad, and PyTorch if it can use the GPU."""
    try:
        import torch
    except ImportError:
        return [nbgrad]
    return [nbgrad, torch] if torch.cuda.is_available() else [nbgrad]


def measure(side: int, repeats: int) -> tuple[dict[str, dict[str, float]], list[Target]]:
    """Print each row as it is timed. Return their seconds by library, and the targets."""
    arrays = np.random.default_rng(0).standard_normal((2, side, side), np.float32)
    source, target = (numba_cuda().to_device(each) for each in arrays)
    copy = seconds(lambda: target.copy_to_device(source), repeats)
    print(
        f"{'device-to-device copy':38}{copy * 1e6:10.1f} us  {arrays.nbytes / copy / 1e9:.0f} GB/s"
    )
    inputs = {lib: [lib.tensor(each, device="cuda") for each in arrays] for lib in libraries()}
    rows, targets = {"copy": {"driver": copy}}, []
    for name, (streams, step) in ROWS.items():
        ours, *others = (step(lib, *xs).cpu().numpy() for lib, xs in inputs.items())
        if any(not np.abs(ours - x).max() <= 1e-4 * np.abs(x).max() for x in others):
            raise AssertionError(f"{name}: nbgrad and PyTorch disagree")
        row = rows[name] = {
            lib.__name__: seconds(lambda step=step, lib=lib: step(lib, *inputs[lib]), repeats)
            for lib in inputs
        }
        line = f"{name:38}{row['nbgrad'] * 1e6:10.1f} us"
        if "torch" in row:
            line += f"  {row['torch'] / row['nbgrad']:5.2f}x PyTorch's speed"
        if streams:
            share = streams / 2 * copy / row["nbgrad"]
            targets.append(
                Target(f"{name}: share of the copy's bandwidth", share, BANDWIDTH_TARGET)
            )
        print(line, flush=True)
    if "torch" in rows[FUSED]:
        speedup = rows[FUSED]["torch"] / rows[FUSED]["nbgrad"]
        targets.append(Target(f"{FUSED}: times PyTorch's speed", speedup, FUSED_TARGET))
    else:
        print("No PyTorch with CUDA is installed, so the fused op's target is not measured.")
    return rows, targets


def main() -> None:
    """The command."""
    parser = argparse.ArgumentParser(prog="python -m bench.cuda", description=__doc__)
    parser.add_argument("--side", type=int, default=8192, help="of the square float32 tensors")
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--json", type=Path, default=Path("build/bench-cuda.json"))
    options = parser.parse_args()
    try:
        nbgrad.cuda.current_device()
    except RuntimeError as error:
        parser.exit(1, f"{error}\n")
    cuda = numba_cuda()
    name = cuda.get_current_device().name if hasattr(cuda, "as_cuda_array") else "the simulator"
    name = name.decode() if isinstance(name, bytes) else name
    print(f"{options.side**2} float32 elements on {name}")
    rows, targets = measure(options.side, options.repeats)
    for each in targets:
        verdict = "met   " if each.met else "MISSED"
        print(f"{verdict} {each.name}: {each.measured:.2f}, against {each.bound}")
    options.json.parent.mkdir(parents=True, exist_ok=True)
    found = {"device": name, "seconds": rows, "targets": list(map(vars, targets))}
    options.json.write_text(json.dumps(found, indent=1))


if __name__ == "__main__":
    main()
