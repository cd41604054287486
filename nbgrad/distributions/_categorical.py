"""Choices among the entries of a last dimension."""

from __future__ import annotations

import math
from typing import Any

import nbgrad as nb
from nbgrad import Size, Tensor
from nbgrad.nn.functional import one_hot

from . import constraints
from ._counts import Binomial, either, weighted
from .distribution import Distribution, Parameter, Shape
from .utils import _inside, lazy_property, logits_to_probs, probs_to_logits


class Choices(Distribution):
    """Chances that are given as `probs` or as `logits`, and then normalised."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _event_dim = 1

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        ((name, given),) = either(probs, logits).items()
        if not isinstance(given, Tensor) or not given.ndim:
            raise ValueError(f"`{name}` parameter must be a tensor of at least one dimension.")
        vars(self)[name] = given.log_softmax(-1) if probs is None else given / given.sum(-1, True)
        self._num_events = given.shape[-1]
        super().__init__(given.shape[:-1], [self._num_events] * self._event_dim, validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """The chances, which add up to 1."""
        return logits_to_probs(self.logits)

    @lazy_property
    def logits(self) -> Tensor:
        """The logarithms of the chances."""
        return probs_to_logits(self.probs)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs`."""
        return Size((*self._batch_shape, self._num_events))

    def _indices(self, sample_shape: Shape) -> Tensor:
        probs, count = self.probs.detach(), Size(sample_shape).numel()
        shape = (*sample_shape, *self._batch_shape)
        if probs.is_cpu and count > 1 and probs.numel():
            chosen = nb.multinomial(probs.reshape(-1, self._num_events), count, True)
            return chosen.T.reshape(shape).contiguous()
        if probs.numel() and not (probs.amin() >= 0):
            raise RuntimeError("probability tensor contains either `inf`, `nan` or element < 0")
        return (probs / probs.new_empty(*shape, self._num_events).exponential_()).argmax(-1)

    def _log_chance(self, index: Tensor) -> Tensor:
        logits = self.logits
        if index.shape != self._batch_shape:
            shape = nb.broadcast_shapes(index.shape, self._batch_shape)
            logits, index = logits.expand(*shape, self._num_events), index.expand(shape)
        return logits.gather(-1, index.unsqueeze(-1)).squeeze(-1)

    def _choice_entropy(self) -> Tensor:
        return -(self.logits.clamp(min=nb.finfo(self.logits.dtype).min) * self.probs).sum(-1)


class Categorical(Choices):
    """An index into the last dimension of `probs` or `logits`."""

    has_enumerate_support = True
    _event_dim = 0

    @constraints.dependent_property(is_discrete=True)
    def support(self) -> Any:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        return self.probs.new_full(self._batch_shape, nb.nan)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Tensor:
        return self.mean

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._indices(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_chance(self._checked(value).long())

    def entropy(self) -> Tensor:
        return self._choice_entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(nb.arange(self._num_events, device=self.probs.device), expand)


class OneHotCategorical(Choices):
    """A vector of zeros, with a one at a categorical index."""

    support = constraints.one_hot
    has_enumerate_support = True

    def _encoded(self, index: Tensor) -> Tensor:
        return one_hot(index, self._num_events).to(self.probs.dtype)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._encoded(self.probs.argmax(-1))

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._encoded(self._indices(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_chance(self._checked(value).argmax(-1))

    def entropy(self) -> Tensor:
        return self._choice_entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        indices = nb.arange(self._num_events, device=self.probs.device)
        return self._enumerated(self._encoded(indices), expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """One-hot vectors whose `rsample` has the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


class Multinomial(Choices):
    """How often each index comes in `total_count` categorical draws."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError("total_count must be one int for the whole batch")
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> Any:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        # Halve the categories again and again, so that the cost does not grow with the count.
        size = 1 << (self._num_events - 1).bit_length()
        masses = [nb.nn.functional.pad(self.probs.detach().double(), (0, size - self._num_events))]
        while masses[-1].shape[-1] > 1:
            masses.append(masses[-1][..., ::2] + masses[-1][..., 1::2])
        whole = masses.pop()
        counts = whole.new_full((*sample_shape, *whole.shape), self.total_count)
        for halves in reversed(masses):
            first = nb.binomial(counts, halves[..., ::2] / whole.masked_fill(whole == 0, 1))
            counts, whole = nb.stack([first, counts - first], -1).flatten(-2), halves
        return counts[..., : self._num_events].to(self.probs.dtype).contiguous()

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(value).to(self.logits.dtype)
        terms = weighted(value, self.logits) - (value + 1).lgamma()
        return (value.sum(-1) + 1).lgamma() + terms.sum(-1)

    def entropy(self) -> Tensor:
        each = Binomial(self.total_count, self.probs, validate_args=False)
        counts = each.enumerate_support(False)
        orders = (each.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        n = self.total_count
        return n * self._choice_entropy() - math.lgamma(n + 1) + orders


class RelaxedOneHotCategorical(Choices):
    """The Gumbel-softmax: points of the simplex that near its corners as `temperature` falls."""

    support = constraints.simplex
    has_rsample = True

    def __init__(
        self,
        temperature: Parameter,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        super().__init__(probs, logits, validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        waits = self.logits.new_empty(self._extended_shape(sample_shape)).exponential_()
        return _inside(((self.logits - waits.log()) / self.temperature).softmax(-1))

    def log_prob(self, value: Tensor) -> Tensor:
        logs, count = self._checked(value).log(), self._num_events
        heat = nb.as_tensor(self.temperature, dtype=logs.dtype, device=logs.device)
        scores = (self.logits - logs * heat).log_softmax(-1) - logs
        return scores.sum(-1) + math.lgamma(count) + (count - 1) * heat.log()
