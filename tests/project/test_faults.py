"""What docs/limits.md says is safe. backend/test_cpu.py has damaged caches and the thread pool."""

import gc
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nbgrad
from nbgrad import float64, nn, optim, tensor
from nbgrad._backend.cpu.machine_code.compiler import statistics
from nbgrad._core.interrupts import uninterrupted
from nbgrad.nn import functional as F
from nbgrad.utils.checkpoint import checkpoint
from tests.support.functions import Square
from tests.support.sampling import EXHAUSTIVE
from tests.support.threads import threads

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals or /proc")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def values(*shape, seed=0):
    return tensor(np.random.default_rng(seed).normal(size=shape))


def trainer(seed=0, rows=4, wrap=lambda step: step):
    """A function that takes one step on a model of its own, with a write in its graph."""
    w, x = values(3, 3, seed=seed).requires_grad_(), values(rows, 3)
    optimizer = optim.SGD([w], lr=0.01 / rows, momentum=0.5)

    def step():
        optimizer.zero_grad()
        y = x @ w
        y[0] *= 2
        loss = (y * y).sum()
        loss.backward()
        optimizer.step()
        return loss

    return wrap(step)


def layered_trainer(seed):
    nbgrad.manual_seed(seed)
    layers = [nn.Conv2d(4, 8, 3), nn.BatchNorm2d(8), nn.MaxPool2d(2), nn.Flatten(2)]
    model = nn.Sequential(*layers, nn.TransformerEncoderLayer(49, 1, 8, 0.0), nn.Flatten()).double()
    optimizer, x = optim.Adam(model.parameters()), values(16, 4, 16, 16, seed=seed)

    def step():
        optimizer.zero_grad()
        y = nbgrad.fft.rfft(model(x)).abs()
        loss = F.cross_entropy(y, nbgrad.arange(16)) + nbgrad.linalg.slogdet(y @ y.T)[1]
        loss.backward()
        optimizer.step()
        return loss

    return step


def compiled_trainer(seed):
    return trainer(seed, wrap=nbgrad.jit)


def losses(step, count=5):
    return [step().item() for _ in range(count)]


def large_losses():
    nbgrad.set_num_threads(2)
    return losses(trainer(rows=100_000), 2)


def run_python(program, **variables):
    command, environment = [sys.executable, "-c", program], os.environ | variables
    return subprocess.check_output(command, env=environment, text=True, timeout=600).split()


def exit_codes(*functions):
    """Run each function in a forked child, all at once. A child that hangs gives None."""
    children = [multiprocessing.get_context("fork").Process(target=each) for each in functions]
    for child in children:
        child.start()
    for child in children:
        child.join(120)
    codes = [child.exitcode for child in children]
    for child in children:
        child.kill()
    return codes


@pytest.fixture
def busy():
    """Two threads for large tensors, and Python threads that take turns as often as they can."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with threads(2):
        yield
    sys.setswitchinterval(interval)


# Threads and processes


@pytest.mark.parametrize("make", [trainer, compiled_trainer] + [layered_trainer] * EXHAUSTIVE)
def test_threads_train_as_each_would_alone(busy, make):
    steps = [make(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as executor:
        found = list(executor.map(losses, steps, [30] * 4))
    assert_allclose(found, [losses(make(seed), 30) for seed in range(4)], rtol=1e-7)


def test_threads_add_to_one_gradient_and_lose_nothing(busy):
    w = nbgrad.ones(3, dtype=float64, requires_grad=True)
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda k: (w[1:] * w[:2] * float(k)).sum().backward(), range(400)))
    assert w.grad.tolist() == [n * sum(range(400)) for n in (1, 2, 1)]


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()[:2])
def test_a_child_trains_after_threaded_kernels_have_run(busy, method):
    expected = large_losses()
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_allclose(pool.apply_async(large_losses).get(300), expected)


@on_linux
def test_a_child_forked_while_other_threads_work_can_work_too(busy):
    x, w = nbgrad.ones(300_000, dtype=float64), values(300_000).requires_grad_()
    total, stop = nbgrad.jit(lambda x: (x * x).sum()), threading.Event()

    def compiled():
        assert total(x).item() == len(x)

    def eager():
        (w * x).sum().backward()

    def repeat(work):
        while not stop.is_set():
            work()

    for work in (compiled, eager) * 3:
        work()
    with ThreadPoolExecutor(2) as executor:
        running = [executor.submit(repeat, work) for work in (compiled, eager)]
        try:
            codes = exit_codes(*[lambda: (compiled(), eager())] * 8)
        finally:
            stop.set()
    assert codes == [0] * 8 and not any(each.exception() for each in running)


@on_linux
def test_processes_fill_an_empty_cache_together_and_one_is_killed(tmp_path, monkeypatch):
    x = values(3)
    expected = x.numpy() * 1234.5 + 1
    x * 2  # links what all kernels share
    monkeypatch.setenv("NBGRAD_CACHE_DIR", str(tmp_path))

    def compute():
        assert_allclose(nbgrad.elementwise(lambda x: x * 1234.5 + 1)(x).numpy(), expected)

    def die_while_writing():
        def half(path, payload, write=Path.write_bytes):
            write(path, payload[: len(payload) // 2])
            os.kill(os.getpid(), signal.SIGKILL)

        Path.write_bytes = half
        compute()
        os.kill(os.getpid(), signal.SIGKILL)  # the others were quicker

    def load():
        before = statistics["compiled"]
        compute()
        assert statistics["compiled"] == before and any(tmp_path.iterdir())

    assert exit_codes(die_while_writing, compute, compute) == [-signal.SIGKILL, 0, 0]
    assert exit_codes(load) == [0]


# Ctrl-C and exceptions


def interrupted(function, countdown):
    """Raise KeyboardInterrupt at the nth place where Python looks for signals, if there is one."""

    def count(frame, event, argument):
        nonlocal countdown
        if event in ("call", "c_return") and frame.f_code.co_filename != __file__:
            countdown -= 1
            if countdown == -1:
                raise KeyboardInterrupt

    sys.setprofile(count)
    try:
        function()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return countdown < 0


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # in finalisers
@pytest.mark.parametrize("retain", [False, True])
def test_backward_cut_off_anywhere_leaves_right_gradients_or_an_error(retain):
    w = tensor([1.0, 2.0, 3.0], dtype=float64, requires_grad=True)
    expected = (5 * np.array([1, 8, 8]) * np.array([1, 2, 3]) ** 4).tolist()

    def loss():
        u = w * 1.0
        u[1:] *= 2
        return (Square.apply(u) * checkpoint(lambda u: u * w * w, u, use_reentrant=False)).sum()

    loss().backward()
    for place in itertools.count(0, 1 if EXHAUSTIVE else 3):
        y, w.grad = loss(), None
        if not interrupted(lambda y=y: y.backward(retain_graph=retain), place):
            break
        assert nbgrad.is_grad_enabled() and (w.grad is None or w.grad.tolist() == expected)
        w.grad = None
        try:
            y.backward()
        except RuntimeError as error:
            assert not retain and "a second time" in str(error)
            loss().backward()
        assert w.grad.tolist() == expected
    assert place > 100


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("make", [trainer, compiled_trainer])
def test_training_goes_on_after_a_step_is_cut_off_anywhere(make):
    step = make(0)
    first = losses(step)[0]
    place = 0
    while interrupted(step, place):
        assert nbgrad.is_grad_enabled()
        # A step that `jit` has to trace again has tens of thousands of places.
        place += 1 if EXHAUSTIVE else 1 + place // 200
    assert place > 10 and losses(step, 100)[-1] < first / 2


@on_linux
def test_one_ctrl_c_is_held_back_and_a_second_is_not():
    done = []

    def work(signals):
        for _ in range(signals):
            signal.raise_signal(signal.SIGINT)
        done.append(signals)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for signals in (1, 2):
            with pytest.raises(KeyboardInterrupt):
                uninterrupted(work, signals)
        assert done == [1] and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


# Sizes

TOO_LARGE = {
    "zeros": lambda x, n: nbgrad.zeros(n),
    "rand": lambda x, n: nbgrad.rand(n, n),
    "arange": lambda x, n: nbgrad.arange(n),
    "randperm": lambda x, n: nbgrad.randperm(n),
    "eye": lambda x, n: nbgrad.eye(n),
    "window": lambda x, n: nbgrad.hann_window(n),
    "triangle": lambda x, n: nbgrad.tril_indices(n, n),
    "broadcast": lambda x, n: x[0, 0].expand(n) + 1,
    "matmul": lambda x, n: x[0, 0].expand(n, 1) @ x[:1],
    "cat": lambda x, n: nbgrad.cat([x[0, 0].expand(n)] * 4),
    "repeat": lambda x, n: x.repeat(n, 1),
    "resize_": lambda x, n: x.resize_(n),
    "as_strided": lambda x, n: x.as_strided((2,), (n,)),
    "pad": lambda x, n: F.pad(x, (n, n)),
    "fft": lambda x, n: nbgrad.fft.fft(x, n),
    "conv": lambda x, n: F.conv2d(x[None, None], x[None, None], padding=n),
    "interpolate": lambda x, n: F.interpolate(x[None, None], size=(n, 2)),
    "Linear": lambda x, n: nn.Linear(n, 2),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_size_beyond_memory_or_64_bits_raises(name):
    x = values(2, 2)
    for size in (2**55, 2**62, 2**63 - 1):
        with pytest.raises(RuntimeError):
            TOO_LARGE[name](x, size)
    assert x.tolist() == values(2, 2).tolist()


@on_linux
def test_elements_beyond_two_to_the_31_are_reached():
    n = 2**31 + 5
    array = np.zeros(n, np.int8)  # pages that are never written take no memory
    x = nbgrad.from_numpy(array)
    x[-1], x[tensor([n - 2])] = 7, 3
    x[:: 2**31] += 1
    assert array[-5:].tolist() == [1, 0, 0, 3, 7] == x[tensor(range(n - 5, n))].tolist()
    assert x.sum().item() == 12


@pytest.mark.parametrize("count", [1, 2] * EXHAUSTIVE or [None])
def test_ops_cover_more_than_two_to_the_31_elements(busy, count):
    """The quick run checks the same expectations on a small tensor. The long one needs 7 GiB."""
    nbgrad.set_num_threads(count or 1)
    n = 2**31 + 6 if count else 38
    x = nbgrad.ones(n, dtype=nbgrad.int8)
    x[-1] = 5
    assert (x.sum().item(), x.argmax().item(), x.max().item()) == (n + 4, n - 1, 5)
    assert (x == 5).nonzero().tolist() == [[n - 1]] and x[x == 5].tolist() == [5]
    assert x.view(2, -1).sum(1).tolist() == [n // 2, n // 2 + 4]
    assert x.view(-1, 2).T.contiguous()[:, -1].tolist() == [1, 5]
    assert x.flip(0)[0].item() == 5 == nbgrad.cat([x[:1], x])[-1].item()
    assert x.cumsum(0, dtype=nbgrad.int8)[-1].item() == (n + 4) % 256
    assert x.add_(x)[-2:].tolist() == [2, 10]


# Integer division

DIVISIONS = {
    "floor_divide": {},
    "remainder": {},
    "fmod": {},
    "div": {"rounding_mode": "trunc"},
}


@pytest.mark.parametrize("name", DIVISIONS)
@pytest.mark.parametrize("dtype", ["int64"] + ["int8", "int16", "int32"] * EXHAUSTIVE)
def test_integer_division_neither_traps_nor_writes_half(busy, name, dtype):
    least, n, options = np.iinfo(dtype).min, 300_000, DIVISIONS[name]
    x, y = tensor(np.full(n, least, dtype)), tensor(np.full(n, -1, dtype))
    divide, expected = getattr(nbgrad, name), least if "div" in name else 0  # it wraps, as in NumPy
    assert_array_equal(divide(x, y, **options).numpy(), expected)
    assert_array_equal(divide(x, -1, **options).numpy(), expected)

    y[:], y[-1] = 3, 0
    out = x.clone()
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        getattr(x, f"{name}_")(y, **options)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        divide(x, y, **options, out=out)
    assert_array_equal([x.numpy(), out.numpy()], least)


def divide_all(x, y):
    for i in range(len(x)):
        x[i] = x[i] // y[i] + x[i] % y[i]


@pytest.mark.parametrize("compiler", ["jit", "kernel"])
def test_compiled_integer_division_does_not_trap(compiler):
    divide = (
        nbgrad.kernel(divide_all)
        if compiler == "kernel"
        else nbgrad.jit(nbgrad.Tensor.floor_divide_)
    )
    for _ in range(3):
        x = tensor([-(2**63), 6])
        divide(x, tensor([-1, 3]))
        assert x.tolist() == [-(2**63), 2]
    with pytest.raises((RuntimeError, ZeroDivisionError), match="by zero"):
        divide(x, tensor([0, 1]))
    assert x.tolist() == [-(2**63), 2]


# Read-only memory. A write that got through to the map would end the process.


def optimised(kind):
    def write(x):
        w = nn.Parameter(x)
        w.grad = values(2, 2)
        kind([w]).step(lambda: 1.0)

    return write


def as_gradient(x):
    first, second = values(2, 2).requires_grad_(), values(2, 2).requires_grad_()
    first.grad = x
    try:
        (first * second).sum().backward()
    finally:
        assert second.grad is None


def as_second_output(op):
    def write(x):
        first = nbgrad.zeros(2, 2, dtype=float64)
        try:
            op(values(2, 2), out=(first, x))
        finally:
            assert not first.any()

    return write


def as_statistics(kind):
    def write(x):
        layer = kind(2, track_running_stats=True, dtype=float64)
        layer.running_var = x[0]
        try:
            layer(values(3, 2, 4))
        finally:
            assert not layer.running_mean.any() and layer.num_batches_tracked == 0

    return write


def as_weight(x):
    layer = nn.Linear(2, 2, bias=False, dtype=float64)
    layer.weight = nn.Parameter(x)
    layer.load_state_dict({"weight": values(2, 2)})


def after_replays(x):
    double = nbgrad.jit(lambda x: x.mul_(2))
    for each in (values(2, 2), values(2, 2), values(2, 2), x):
        double(each)


def borrowed(x):
    with nbgrad.borrow(write=x) as (array,):
        array[:] = 0


def as_sorted_order(x):
    first = nbgrad.zeros(2, 2, dtype=float64)
    try:
        nbgrad.sort(values(2, 2), out=(first, x.view(nbgrad.int64)))
    finally:
        assert not first.any()


OPTIMIZERS = [getattr(optim, name) for name in ("SGD", "Adam") + ("RMSprop", "LBFGS") * EXHAUSTIVE]
WRITES = {
    "elementwise": lambda x: x.mul_(2),
    "view": lambda x: x.T[0].zero_(),
    "data": lambda x: x.data.add_(1),
    "slice": lambda x: x.__setitem__(0, 1.0),
    "indices": lambda x: x.__setitem__(tensor([0]), 1.0),
    "mask": lambda x: x.__setitem__(x == x, 1.0),
    "copy_": lambda x: x.copy_(values(2, 2)),
    "index_add_": lambda x: x.index_add_(0, tensor([1, 0]), values(2, 2)),
    "scatter_": lambda x: x.scatter_(0, tensor([[1, 0]]), 1.0),
    "addmm_": lambda x: x.addmm_(values(2, 2), values(2, 2)),
    "cumsum_": lambda x: x.cumsum_(0),
    "random": lambda x: x.uniform_(),
    "init": nn.init.eye_,
    "dropout": lambda x: F.dropout(x, inplace=True),
    "max_norm": lambda x: F.embedding(tensor([0]), x, max_norm=0.01),
    "out": lambda x: nbgrad.mul(values(2, 2), 2, out=x),
    "matmul out": lambda x: nbgrad.mm(values(2, 2), values(2, 2), out=x),
    "cat out": lambda x: nbgrad.cat([values(1, 2)] * 2, out=x),
    "sort out": as_sorted_order,
    "qr out": as_second_output(nbgrad.linalg.qr),
    "numpy": lambda x: x.numpy().fill(0),
    "dlpack": lambda x: nbgrad.from_dlpack(x).zero_(),
    "borrow": borrowed,
    "jit": after_replays,
    "kernel": lambda x: nbgrad.kernel(divide_all)(x[0].view(nbgrad.int64), tensor([1, 2])),
    "backward": as_gradient,
    "load_state_dict": as_weight,
    "BatchNorm": as_statistics(nn.BatchNorm1d),
    "InstanceNorm": as_statistics(nn.InstanceNorm1d),
    **{kind.__name__: optimised(kind) for kind in OPTIMIZERS},
}


@pytest.mark.parametrize("name", WRITES)
def test_a_read_only_map_refuses_every_kind_of_write(tmp_path, name):
    np.save(tmp_path / "x.npy", values(2, 2).numpy())
    x = nbgrad.from_numpy(np.load(tmp_path / "x.npy", mmap_mode="r"))
    for _ in range(2):  # the second call finds a plan
        with pytest.raises((RuntimeError, ValueError, BufferError), match="read-?only"):
            WRITES[name](x)
    assert x.tolist() == values(2, 2).tolist()


# Memory


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@on_linux
@pytest.mark.parametrize("make", [trainer, compiled_trainer])
def test_memory_stays_flat_in_a_long_training(make):
    step, count = make(0), 100_000 if EXHAUSTIVE else 3000
    losses(step, 100)
    gc.collect()
    gc.disable()  # a step must not even leave cycles
    try:
        blocks, resident = sys.getallocatedblocks(), resident_bytes()
        for _ in range(count):
            step()
        assert sys.getallocatedblocks() - blocks < 1000 and resident_bytes() - resident < 2**21
    finally:
        gc.enable()


@on_linux
def test_memory_beyond_the_cap_goes_back_to_the_system():
    program = """if True:
    import os, nbgrad
    page = os.sysconf("SC_PAGE_SIZE")
    resident = lambda: int(open("/proc/self/statm").read().split()[1]) * page >> 20
    nbgrad.ones(300_000)
    before = resident()
    held = [nbgrad.ones(n * 2**18) for n in range(1, 25)]
    print(resident() - before)
    del held
    print(resident() - before)
    """
    full, idle = map(int, run_python(program, NBGRAD_POOL_MIB="32"))
    assert full > 290 and idle < 32 + 16
