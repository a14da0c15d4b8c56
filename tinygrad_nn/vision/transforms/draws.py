"""Single random numbers from the global generator, drawn as torchvision draws them."""

from ...tensors.sampling import rand, randint


def uniform(low: float = 0.0, high: float = 1.0) -> float:
    """A number from `low` up to `high`."""
    return low + (high - low) * float(rand(1, device="cpu").item())


def below(n: int) -> int:
    """One of 0, ..., n - 1."""
    return int(randint(n, (1,), device="cpu").item())
