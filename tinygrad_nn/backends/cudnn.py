"""Two settings that scripts assign. cuDNN is not used, so neither has any effect."""

__all__ = ["benchmark", "deterministic"]

benchmark = False
deterministic = False
