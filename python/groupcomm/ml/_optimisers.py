"""The built-in optimisers, which run in C wherever a key is stored."""

import sys
from dataclasses import dataclass
from typing import TypeAlias

from .._errors import InvalidError

Spec: TypeAlias = tuple[int, bool, float, float, float, float, float, float, float, float]


def _exact(value: float) -> float:
    """C takes 0 for a default, so a rate that has decayed to 0 would jump back."""
    return value or sys.float_info.min


@dataclass(frozen=True, kw_only=True)
class _Optimiser:
    """Steps along g = clip(rescale * gradient) + weight_decay * weights."""

    weight_decay: float = 0.0
    rescale: float = 1.0
    clip: float = 0.0
    """If positive, the largest magnitude of an element of the rescaled gradient."""
    lazy: bool = False
    """Whether a row-sparse push leaves the other rows, and their state, as they are."""

    def _gradient(self) -> tuple[float, float, float]:
        return self.weight_decay, _exact(self.rescale), self.clip


@dataclass(frozen=True)
class SGD(_Optimiser):
    """m = momentum * m - learning_rate * g, and then weights += m."""

    learning_rate: float = 0.01
    momentum: float = 0.0

    def _spec(self) -> Spec:
        return 0, self.lazy, _exact(self.learning_rate), *self._gradient(), self.momentum, 0, 0, 0


@dataclass(frozen=True)
class Adam(_Optimiser):
    """Kingma and Ba's, with `epsilon` added to the root of the uncorrected second moment."""

    learning_rate: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def _spec(self) -> Spec:
        if self.beta1 < 0 or self.beta2 < 0 or not self.epsilon > 0:
            raise InvalidError("Adam needs betas of 0 or more, and a positive epsilon")
        moments = self.beta1 or -1, self.beta2 or -1, self.epsilon
        return 1, self.lazy, _exact(self.learning_rate), *self._gradient(), 0, *moments
