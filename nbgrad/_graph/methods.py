"""Stands for the methods that `_ops` attaches to `Tensor`, which `methods.pyi` lists."""


class TensorMethods:
    __slots__ = ()
