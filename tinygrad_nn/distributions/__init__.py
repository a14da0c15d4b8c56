"""Probability distributions whose `log_prob` and `entropy` can be differentiated."""

from .categorical import Categorical

__all__ = ["Categorical"]
