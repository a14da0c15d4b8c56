"""Models with scikit-learn's interface, for dense arrays and SciPy's sparse matrices."""

from ..errors import require

require("sklearn", "sklearn")

from .neural import NeuralClassifier, NeuralRegressor  # noqa: E402
from .perceptron import Perceptron  # noqa: E402

__all__ = ["Perceptron", "NeuralClassifier", "NeuralRegressor"]
