# Written by tools/write_stubs.py: run `make stubs` instead of editing it.
# mypy: disable-error-code="misc, override"

from nbgrad._graph.tensor import Tensor
from nbgrad._ops.fourier.transforms import Ints
from typing import Any

def fft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the discrete Fourier transform, along `dim`.

    The signal is cut, or padded with zeros, to the size `n`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
def fft2(input: Tensor, s: Ints = None, dim: Ints = ..., norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the discrete Fourier transform, along `dim`.

    The signal is cut, or padded with zeros, to the size `s`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
def fftfreq(n: int, d: float = 1.0, *, out: Tensor | None = None, **options: Any) -> Tensor:
    """Return the frequencies of `fft` for `n` samples `d` apart. Takes `dtype` and `device`."""
def fftn(input: Tensor, s: Ints = None, dim: Ints = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the discrete Fourier transform, along `dim`.

    The signal is cut, or padded with zeros, to the size `s`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
def fftshift(input: Tensor, dim: Ints = None) -> Tensor:
    """Move the zero frequency to the middle of `dim`, or of every dimension."""
def hfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the real `fft` of a Hermitian signal, given half of it, along `dim`.

    The signal is cut, or padded with zeros, to the size `n`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
def hfft2(input: Tensor, s: Ints = None, dim: Ints = ..., norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the real `fft2` of a Hermitian signal, given half of it, along `dim`.

    The signal is cut, or padded with zeros, to the size `s`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
def hfftn(input: Tensor, s: Ints = None, dim: Ints = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the real `fftn` of a Hermitian signal, given half of it, along `dim`.

    The signal is cut, or padded with zeros, to the size `s`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
def ifft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the inverse of `fft`, along `dim`.

    The signal is cut, or padded with zeros, to the size `n`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
def ifft2(input: Tensor, s: Ints = None, dim: Ints = ..., norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the inverse of `fft2`, along `dim`.

    The signal is cut, or padded with zeros, to the size `s`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
def ifftn(input: Tensor, s: Ints = None, dim: Ints = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the inverse of `fftn`, along `dim`.

    The signal is cut, or padded with zeros, to the size `s`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
def ifftshift(input: Tensor, dim: Ints = None) -> Tensor:
    """Undo `fftshift`."""
def ihfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the inverse of `hfft`, along `dim`.

    The signal is cut, or padded with zeros, to the size `n`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
def ihfft2(input: Tensor, s: Ints = None, dim: Ints = ..., norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the inverse of `hfft2`, along `dim`.

    The signal is cut, or padded with zeros, to the size `s`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
def ihfftn(input: Tensor, s: Ints = None, dim: Ints = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the inverse of `hfftn`, along `dim`.

    The signal is cut, or padded with zeros, to the size `s`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
def irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the inverse of `rfft`, along `dim`.

    The signal is cut, or padded with zeros, to the size `n`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
def irfft2(input: Tensor, s: Ints = None, dim: Ints = ..., norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the inverse of `rfft2`, along `dim`.

    The signal is cut, or padded with zeros, to the size `s`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
def irfftn(input: Tensor, s: Ints = None, dim: Ints = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the inverse of `rfftn`, along `dim`.

    The signal is cut, or padded with zeros, to the size `s`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
def rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the non-negative frequencies of `fft` of a real tensor, along `dim`.

    The signal is cut, or padded with zeros, to the size `n`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
def rfft2(input: Tensor, s: Ints = None, dim: Ints = ..., norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the non-negative frequencies of `fft2` of a real tensor, along `dim`.

    The signal is cut, or padded with zeros, to the size `s`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
def rfftfreq(n: int, d: float = 1.0, *, out: Tensor | None = None, **options: Any) -> Tensor:
    """Return the frequencies of `rfft` for `n` samples `d` apart. Takes `dtype` and `device`."""
def rfftn(input: Tensor, s: Ints = None, dim: Ints = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the non-negative frequencies of `fftn` of a real tensor, along `dim`.

    The signal is cut, or padded with zeros, to the size `s`. `norm` names the direction
    that divides by that size: "backward" (the default), "forward", or "ortho" to share it.
    """
