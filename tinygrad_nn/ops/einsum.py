"""Einstein summation, from permutations, sums and matrix products. It needs no rule of its own."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..errors import ShapeError
from .arguments import axis_of
from .views import strided

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor

_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"


def einsum(equation: str, *operands: Any) -> Tensor:
    """`einsum("bij,bjk->bik", a, b)` multiplies the operands, and sums out the letters left out."""
    if len(operands) == 1 and isinstance(operands[0], Sequence):
        operands = tuple(operands[0])
    terms, output = _parse(equation, [x.ndim for x in operands])
    sizes: dict[str, int] = {}
    for x, term in zip(operands, terms):
        if len(set(zip(term, x.shape))) > len(set(term)):
            raise ShapeError(f"einsum {equation!r}: {term!r} needs equal sides, not {x.shape}")
        for letter, n in zip(term, x.shape):
            if sizes.get(letter, 1) == 1:
                sizes[letter] = n
            elif n not in (1, sizes[letter]):
                raise ShapeError(f"einsum {equation!r}: {letter!r} is both {sizes[letter]} and {n}")

    factors = [_diagonal(x.expand([sizes[c] for c in t]), t) for x, t in zip(operands, terms)]
    x, term = factors[0]
    for i, (y, other) in enumerate(factors[1:], 2):
        x, term = _contract(x, term, y, other, output + "".join(terms[i:]), sizes)
    x, term = _sum_out(x, term, output)
    return x.permute([term.index(letter) for letter in output])


def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Sum products over a's last `dims` axes and b's first, or over two lists of axes."""
    dims = dims.tolist() if hasattr(dims, "tolist") else dims
    if isinstance(dims, int):
        if not 0 <= dims <= min(a.ndim, b.ndim):
            raise ShapeError(f"tensordot: dims must be 0 to {min(a.ndim, b.ndim)}, not {dims}")
        dims = range(-dims, 0), range(dims)
    ours, theirs = ([axis_of("tensordot", d, x.ndim) for d in ds] for x, ds in zip((a, b), dims))
    if not len(set(ours)) == len(ours) == len(theirs) == len(set(theirs)):
        raise ValueError(f"tensordot: dims must pair distinct axes, not {ours} with {theirs}")
    left, right = _LETTERS[: a.ndim], list(_LETTERS.upper()[: b.ndim])
    for i, j in zip(ours, theirs):
        right[j] = left[i]
    output = [c for c in (*left, *right) if (c in left) != (c in right)]
    return einsum(f"{left},{''.join(right)}->{''.join(output)}", a, b)


def _parse(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """The letters of each operand and of the output, with each ellipsis spelled out."""
    left, arrow, output = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if not all(re.fullmatch(_TERM, term) for term in (*terms, output)):
        raise ValueError(f"einsum: cannot read {equation!r}; it should look like 'ij,jk->ik'")
    spare = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks)]
    if len(terms) != len(ranks) or any(n < 0 or (n and "." not in t) for n, t in zip(spare, terms)):
        raise ShapeError(f"einsum: {equation!r} does not fit operands with {ranks} axes")
    dots = "".join(chr(0x3B1 + i) for i in range(max(spare)))  # Greek letters are free.
    if not arrow:
        output = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    terms = [term.replace("...", dots[len(dots) - n :]) for term, n in zip(terms, spare)]
    output = output.replace("...", dots)
    if len(set(output)) < len(output) or not set(output) <= set("".join(terms)):
        raise ValueError(
            f"einsum {equation!r}: each output letter must appear once, and in an input"
        )
    return terms, output


def _diagonal(x: Tensor, term: str) -> tuple[Tensor, str]:
    """A letter that an operand repeats selects its diagonal."""
    distinct = "".join(dict.fromkeys(term))
    if distinct == term:
        return x, term
    shape = tuple(x.size(term.index(letter)) for letter in distinct)
    return strided(x, shape, [[int(c == letter) for c in term] for letter in distinct]), distinct


def _sum_out(x: Tensor, term: str, needed: str) -> tuple[Tensor, str]:
    axes = [i for i, letter in enumerate(term) if letter not in needed]
    return x.sum(axes) if axes else x, "".join(letter for letter in term if letter in needed)


def _contract(
    x: Tensor, a: str, y: Tensor, b: str, needed: str, sizes: dict[str, int]
) -> tuple[Tensor, str]:
    """Two operands as one product: [batch, rows, inner] @ [batch, inner, columns]."""
    (x, a), (y, b) = _sum_out(x, a, needed + b), _sum_out(y, b, needed + a)
    batch, inner = ([c for c in a if c in b and (c in needed) is keep] for keep in (True, False))
    rows, columns = [c for c in a if c not in b], [c for c in b if c not in a]

    def grouped(z: Tensor, term: str, *groups: list[str]) -> Tensor:
        z = z.permute([term.index(letter) for group in groups for letter in group])
        return z.reshape([math.prod(sizes[letter] for letter in group) for group in groups])

    product = grouped(x, a, batch, rows, inner) @ grouped(y, b, batch, inner, columns)
    letters = "".join(batch + rows + columns)
    return product.reshape([sizes[letter] for letter in letters]), letters
