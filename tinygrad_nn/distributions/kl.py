"""The Kullback-Leibler divergence, for the pairs of distributions that have a formula."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from ..ops.shape import stack
from ..tensors.tensor import Tensor
from .bernoulli import Bernoulli
from .categorical import Categorical
from .distribution import Distribution
from .independent import Independent
from .normal import Normal
from .uniform import Uniform

Formula: TypeAlias = Callable[[Any, Any], Tensor]
_FORMULAS: dict[tuple[type, type], Formula] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Formula], Formula]:
    """A decorator that gives `kl_divergence` the formula for these classes."""

    def register(formula: Formula) -> Formula:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of log p(x) - log q(x), for x drawn from p."""
    for type_p in type(p).__mro__:
        for type_q in type(q).__mro__:
            if formula := _FORMULAS.get((type_p, type_q)):
                return formula(p, q)
    raise NotImplementedError(
        f"kl_divergence: no formula for {type(p).__name__} and {type(q).__name__}; average "
        "p.log_prob(x) - q.log_prob(x) over samples of p, or add one with register_kl"
    )


@register_kl(Normal, Normal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio, gap = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return (ratio.square() + gap.square() - 1) / 2 - ratio.log()


@register_kl(Uniform, Uniform)
def _uniforms(p: Uniform, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).where((q.low <= p.low) & (p.high <= q.high), math.inf)


@register_kl(Uniform, Normal)
def _uniform_and_normal(p: Uniform, q: Normal) -> Tensor:
    return p.variance / (2 * q.variance) - q.log_prob(p.mean) - p.entropy()


def _discrete(p: Tensor, log_p: Tensor, q: Tensor, log_q: Tensor) -> Tensor:
    """Σ p·(log p - log q). A class that p rules out adds 0; one that only q does adds infinity."""
    possible = p > 0
    terms = p * (log_p - log_q).where(possible & (q > 0), 0)
    return terms.masked_fill(possible & (q == 0), math.inf).sum(-1)


@register_kl(Categorical, Categorical)
def _categoricals(p: Categorical, q: Categorical) -> Tensor:
    return _discrete(p.probs, p.logits, q.probs, q.logits)


@register_kl(Bernoulli, Bernoulli)
def _bernoullis(p: Bernoulli, q: Bernoulli) -> Tensor:
    of_p, of_q = (stack([1 - x.probs, x.probs], -1) for x in (p, q))
    return _discrete(of_p, p._log_probs(), of_q, q._log_probs())


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence: both Independents must take the same axes")
    return p._summed(kl_divergence(p.base_dist, q.base_dist))
