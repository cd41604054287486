"""Time one job in several libraries, and check that they agree."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

ROUNDS = 3
SECONDS_PER_ROUND = 0.25
SETTLE = 0.15  # lets the previous library's threads stop spinning


@dataclass
class Job:
    """`step` is timed, and returns the values to compare. `reset` runs before it, untimed."""

    step: Callable[[], Sequence[Any]]
    reset: Callable[[], object] = lambda: None


@dataclass
class Case:
    """One row. Each library's job is built only when the row runs, to bound memory."""

    name: str
    jobs: dict[str, Callable[[], Job]]
    tolerance: float = 1e-5


@dataclass
class Row:
    """A case's seconds per step, by library."""

    name: str
    seconds: dict[str, float]

    def ratio(self, peer: str = "torch") -> float:
        """The peer's time over nbgrad's."""
        return self.seconds[peer] / self.seconds["nbgrad"]


@dataclass
class Target:
    """A figure, and the bound that it should meet."""

    name: str
    measured: float
    bound: float
    at_most: bool = False

    @property
    def met(self) -> bool:
        """Whether the figure is on the right side of the bound."""
        return self.measured <= self.bound if self.at_most else self.measured >= self.bound


@dataclass
class Section:
    """What one group of benchmarks found."""

    rows: list[Row] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)


def _as_array(value: Any) -> np.ndarray:
    # A copy, so that no NumPy alias of a tensor outlives the comparison.
    return np.array(value.detach().clone().numpy() if hasattr(value, "detach") else value)


def check_agreement(case: Case, jobs: dict[str, Job]) -> None:
    """Raise unless every library's first step gives nbgrad's values."""
    results = {}
    for library, job in jobs.items():
        job.reset()
        results[library] = [_as_array(value) for value in job.step()]
    for library, values in results.items():
        for ours, theirs in zip(results["nbgrad"], values, strict=True):
            scale = np.abs(theirs).max()
            if (
                ours.shape != theirs.shape
                or not np.abs(ours - theirs).max() <= case.tolerance * scale
            ):
                raise AssertionError(f"{case.name}: nbgrad and {library} disagree")


def time_job(job: Job) -> float:
    """The median time of a step, over one round."""
    times = []
    deadline = time.perf_counter() + SECONDS_PER_ROUND
    while not times or time.perf_counter() < deadline:
        job.reset()
        start = time.perf_counter()
        job.step()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(case: Case) -> Row:
    """Each library's best round. They take turns, so that a noisy spell hits them alike."""
    jobs = {library: build() for library, build in case.jobs.items()}
    check_agreement(case, jobs)
    seconds = dict.fromkeys(jobs, float("inf"))
    for _ in range(ROUNDS):
        for library, job in jobs.items():
            time.sleep(SETTLE)
            seconds[library] = min(seconds[library], time_job(job))
    row = Row(case.name, seconds)
    ratios = "  ".join(f"{peer} {row.ratio(peer):6.2f}x" for peer in seconds if peer != "nbgrad")
    print(f"{case.name:44} {seconds['nbgrad'] * 1e6:12.1f} us   {ratios}", flush=True)
    return row


def in_both(build: Callable[..., Job], *args: Any) -> dict[str, Callable[[], Job]]:
    """The jobs of `build(library, *args)` for nbgrad and PyTorch."""
    import torch

    import nbgrad

    return {"nbgrad": lambda: build(nbgrad, *args), "torch": lambda: build(torch, *args)}
