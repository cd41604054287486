"""Find a fault of LLVM 22.1 in the text of an optimised module.

It merges a masked load with a `select` on the same mask, and puts the result where the `select`
was. If a store to the same elements lies between the two, the load reads the new values.
"""

from __future__ import annotations

import re

TAIL_LOAD = "nbgrad_tail"  # the name of nbgrad's own loads that look merged

_MASKED_LOAD = re.compile(
    r"%(?P<name>\S+) = .*@llvm\.masked\.load[^,]* (?P<address>\S+),(?P<rest>.*)"
)
# The loop vectoriser leaves the other lanes poison, and a safe merge makes them zero.
_UNMERGED = re.compile(r" (poison|undef|zeroinitializer)\)")
_STORE = re.compile(r"^ .*(?: store|@llvm\.masked\.s[tc]).*[ <]ptr>? [^,%]*(%[^\s,]+),", re.M)
_OFFSET = re.compile(r"(%\S+) = getelementptr [^%\n]*(%[^\s,]+),")


def merged_loads(text: str) -> list[re.Match[str]]:
    """The masked loads that have been merged, and so may have moved."""
    return [
        load
        for load in _MASKED_LOAD.finditer(text)
        if not (load["name"].startswith(TAIL_LOAD) or _UNMERGED.search(load["rest"]))
    ]


def _array_of(address: str, bases: dict[str, str]) -> str:
    while address in bases:
        address = bases[address]
    return address


def has_late_load(text: str) -> bool:
    """Whether a merged load has passed a store to its own array.

    A load's address is still computed where the load first was. Other arrays do not count, since
    a vectorised loop first tests that they do not overlap.
    """
    for function in text.split("\ndefine "):
        loads = merged_loads(function)
        bases = dict(_OFFSET.findall(function)) if loads else {}
        for load in loads:
            start = max(function.find(f"{load['address']} = ", 0, load.start()), 0)
            passed = {_array_of(x, bases) for x in _STORE.findall(function, start, load.start())}
            if _array_of(load["address"], bases) in passed:
                return True
    return False
