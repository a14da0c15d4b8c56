"""Losses as modules. Each holds the options of the function that it calls."""

from __future__ import annotations

from typing import Any, Self

from ..tensors.tensor import Tensor
from . import functional as F
from .functional.losses import reduction_from
from .module import Module

# fmt: off
__all__ = [
    "MSELoss", "L1Loss", "SmoothL1Loss", "BCELoss", "BCEWithLogitsLoss", "NLLLoss",
    "CrossEntropyLoss", "KLDivLoss", "HingeLoss", "PerceptronLoss", "MulticlassHingeLoss",
    "LogLoss", "MultiMarginLoss", "MarginRankingLoss", "LogRankingLoss", "TripletMarginLoss",
    "HuberLoss",
]
# fmt: on


class _MadeFirst(Module):
    """Explains `MSELoss(input, target)`. It is a base of its own to keep each loss's signature."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if cls.__module__ == __name__ and sum(isinstance(x, Tensor) for x in args) > 1:
            name = cls.__name__
            raise TypeError(
                f"{name}: make the loss first, and then call it on the tensors: {name}()(...)"
            )
        return super().__new__(cls)


class _Loss(_MadeFirst):
    def __init__(self, *, reduction: str = "mean", **old: bool | None) -> None:
        super().__init__()
        self.reduction = reduction_from(reduction, **old)


class _WeightedLoss(_Loss):
    """The weight is a buffer, so that `to` moves it."""

    weight: Tensor | None

    def __init__(
        self, weight: Tensor | None = None, *, reduction: str = "mean", **old: bool | None
    ) -> None:
        super().__init__(reduction=reduction, **old)
        self.register_buffer("weight", weight)


class _MarginLoss(_Loss):
    def __init__(self, margin: float = 1.0, *, reduction: str = "mean", **old: bool | None) -> None:
        super().__init__(reduction=reduction, **old)
        self.margin = margin


class MSELoss(_Loss):
    """(input - target)²."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(input, target, reduction=self.reduction)


class L1Loss(_Loss):
    """|input - target|."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.l1_loss(input, target, reduction=self.reduction)


class SmoothL1Loss(_Loss):
    """d² / 2·beta for an error d within ±beta, and |d| - beta / 2 beyond."""

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0, **old: bool | None) -> None:
        super().__init__(reduction=reduction, **old)
        self.beta = beta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


class HuberLoss(_Loss):
    """d² / 2 for an error d within ±delta, and delta·(|d| - delta / 2) beyond."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.delta = delta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.huber_loss(input, target, self.reduction, self.delta)


class BCELoss(_WeightedLoss):
    """-t·log p - (1 - t)·log(1 - p), for probabilities p."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


class BCEWithLogitsLoss(_WeightedLoss):
    """BCELoss of sigmoid(input), which stays accurate however large the input is."""

    pos_weight: Tensor | None

    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
        **old: bool | None,
    ) -> None:
        super().__init__(weight, reduction=reduction, **old)
        self.register_buffer("pos_weight", pos_weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


class NLLLoss(_WeightedLoss):
    """-input[t], for log-probabilities and a label t."""

    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        **old: bool | None,
    ) -> None:
        super().__init__(weight, reduction=reduction, **old)
        self.ignore_index = ignore_index

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


class CrossEntropyLoss(_WeightedLoss):
    """-log softmax(input)[t], for raw scores and a label t. The target may be probabilities."""

    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        **old: bool | None,
    ) -> None:
        super().__init__(weight, reduction=reduction, **old)
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


class KLDivLoss(_Loss):
    """p·(log p - input), for log-probabilities. The divergence itself is reduction="batchmean"."""

    def __init__(
        self, *, reduction: str = "mean", log_target: bool = False, **old: bool | None
    ) -> None:
        super().__init__(reduction=reduction, **old)
        self.log_target = log_target

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.kl_div(input, target, reduction=self.reduction, log_target=self.log_target)


class HingeLoss(_MarginLoss):
    """max(0, margin - sign·score), for signs of ±1."""

    def forward(self, score: Tensor, sign: Tensor) -> Tensor:
        return F.hinge_loss(score, sign, self.margin, self.reduction)


class PerceptronLoss(_Loss):
    """max(0, -sign·score), for signs of ±1. SGD with lr=1 on it is the perceptron rule."""

    def forward(self, score: Tensor, sign: Tensor) -> Tensor:
        return F.perceptron_loss(score, sign, self.reduction)


class MulticlassHingeLoss(_MarginLoss):
    """max(0, margin - (scores[t] - scores[k])), where k is the best class other than label t."""

    def forward(self, scores: Tensor, target: Tensor) -> Tensor:
        return F.multiclass_hinge_loss(scores, target, self.margin, self.reduction)


class LogLoss(_Loss):
    """log(1 + exp(-(scores[t] - scores[k]))), where k is the best class other than label t."""

    def forward(self, scores: Tensor, target: Tensor) -> Tensor:
        return F.log_loss(scores, target, self.reduction)


class MultiMarginLoss(_WeightedLoss):
    """Σ max(0, margin - (input[t] - input[c]))ᵖ / classes, over the classes c other than t."""

    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: Tensor | None = None,
        *,
        reduction: str = "mean",
        **old: bool | None,
    ) -> None:
        super().__init__(weight, reduction=reduction, **old)
        self.p, self.margin = p, margin

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.multi_margin_loss(
            input, target, self.p, self.margin, self.weight, reduction=self.reduction
        )


class MarginRankingLoss(_MarginLoss):
    """max(0, margin - target·(input1 - input2)), for targets of ±1."""

    def __init__(self, margin: float = 0.0, *, reduction: str = "mean", **old: bool | None) -> None:
        super().__init__(margin, reduction=reduction, **old)

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return F.margin_ranking_loss(input1, input2, target, self.margin, reduction=self.reduction)


class LogRankingLoss(_Loss):
    """log(1 + exp(-(good - bad)))."""

    def forward(self, good: Tensor, bad: Tensor) -> Tensor:
        return F.log_ranking_loss(good, bad, self.reduction)


class TripletMarginLoss(_MarginLoss):
    """max(0, margin + ‖anchor - positive‖ₚ - ‖anchor - negative‖ₚ)."""

    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        eps: float = 1e-6,
        swap: bool = False,
        *,
        reduction: str = "mean",
        **old: bool | None,
    ) -> None:
        super().__init__(margin, reduction=reduction, **old)
        self.p, self.eps, self.swap = p, eps, swap

    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        options = self.margin, self.p, self.eps, self.swap
        return F.triplet_margin_loss(anchor, positive, negative, *options, reduction=self.reduction)
