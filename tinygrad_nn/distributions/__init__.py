"""Probability distributions whose `log_prob` and `entropy` can be differentiated."""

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
