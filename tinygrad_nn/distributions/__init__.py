"""Probability distributions whose `log_prob` and `entropy` can be differentiated."""

from typing import TYPE_CHECKING

from ..errors import on_first_use
from .bernoulli import Bernoulli
from .categorical import Categorical
from .distribution import Distribution
from .independent import Independent
from .kl import kl_divergence, register_kl
from .multinomial import Multinomial
from .normal import Normal
from .uniform import Uniform

# fmt: off
__all__ = [
    "Distribution", "Bernoulli", "Categorical", "Independent", "Multinomial", "Normal", "Uniform",
    "kl_divergence", "register_kl",
]
# fmt: on


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
