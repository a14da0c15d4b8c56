"""Ways round NumPy's slow spots. Each serves a name of `Namespace`, and is tested against it.

None of this is needed to understand the engine.
"""

SMALL = 4096  # Below this many elements, the call with the least overhead wins.
