"""Places for a program's buffers, in one block of memory."""

from __future__ import annotations

from bisect import bisect_left

_LINE = 64
_SEARCH = 64  # holes that are tried, which keeps planning linear


def padded(nbytes: int) -> int:
    """The room that a buffer takes. Large ones are skewed, so as not to share cache sets."""
    if nbytes < _LINE:
        return (nbytes + 15) & -16
    return ((nbytes + _LINE - 1) & -_LINE) + (3 * _LINE if nbytes >= 16384 else 0)


class Arena:
    """Hands out offsets, and takes them back. `size` is the most that was ever in use."""

    def __init__(self) -> None:
        self.size = 0
        self._starts: list[int] = []  # of the holes, in order
        self._stops: list[int] = []
        self._small: dict[int, list[int]] = {}

    def take(self, nbytes: int) -> int:
        """The offset of room for `nbytes`, in the smallest hole that fits."""
        size = padded(nbytes)
        if size < _LINE:
            if not self._small.get(size):
                line = self.take(3 * _LINE)
                self._small[size] = list(range(line + 3 * _LINE - size, line - 1, -size))
            return self._small[size].pop()
        starts, stops = self._starts, self._stops
        holes = range(max(len(starts) - _SEARCH, 0), len(starts))
        fits = [(stops[k] - starts[k], k) for k in holes if stops[k] - starts[k] >= size]
        if not fits:
            start = self.size
            if stops and stops[-1] == start:
                start, _ = starts.pop(), stops.pop()
            self.size = start + size
            return start
        room, k = min(fits)
        start = starts[k]
        starts[k] += size
        if room == size:
            del starts[k], stops[k]
        return start

    def give_back(self, start: int, nbytes: int) -> None:
        """Make room free again, joined to the holes beside it."""
        size = padded(nbytes)
        if size < _LINE:
            self._small[size].append(start)
            return
        starts, stops, stop = self._starts, self._stops, start + size
        first = last = bisect_left(starts, start)
        if last < len(starts) and starts[last] == stop:
            stop, last = stops[last], last + 1
        if first and stops[first - 1] == start:
            start, first = starts[first - 1], first - 1
        starts[first:last], stops[first:last] = [start], [stop]
