"""Loops that set `b` to `where(m > 0, a, m)`. LLVM 22 miscompiles those that swap."""

import numpy as np


def swaps_some(m, a, b):
    for i in range(len(m)):
        value = m[i]
        if value > 0:
            value = a[i]
            a[i] = 1.0
        b[i] = value


def reads_first(m, a, b):
    for i in range(len(m)):
        value, old = m[i], a[i]
        a[i] = 1.0 if value > 0 else old
        b[i] = old if value > 0 else value


def only_chooses(m, a, b):
    for i in range(len(m)):
        b[i] = a[i] if m[i] > 0 else m[i]


def marks_another(m, a, b):
    marks = np.zeros(len(m))
    for i in range(len(m)):
        value = m[i]
        if value > 0:
            value, marks[i] = a[i], 1.0
        b[i] = value
    a[0] = marks.sum()


def swaps_and_marks_bytes(m, a, b):
    marks = np.zeros(len(m), np.uint8)
    for i in range(len(m)):
        value = m[i]
        if value > 0:
            value, a[i], marks[i] = a[i], 1.0, 1
        b[i] = value
    a[0] = marks.sum()


LOOPS = [swaps_some, reads_first, only_chooses, marks_another, swaps_and_marks_bytes]
