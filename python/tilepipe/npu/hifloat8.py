"""Converts host tensors to and from HiFloat8, for which torch has no dtype."""

from __future__ import annotations

import functools
import math

import torch

_SIGN = _NAN = 0x80
_INFINITY = 0x6F

# After the sign comes a prefix code that says how the other bits are shared: prefix, exponent bits, mantissa bits.
_FIELDS = ((0b11, 4, 1), (0b10, 3, 2), (0b01, 2, 3), (0b001, 1, 3), (0b0001, 0, 3))


def _magnitude(code: int) -> float:
    """The value of the seven bits after the sign. The code of infinity is decoded like any finite number."""
    for prefix, exponent_bits, mantissa_bits in _FIELDS:
        if code >> (exponent_bits + mantissa_bits) == prefix:
            field, mantissa = divmod(code % (1 << (exponent_bits + mantissa_bits)), 1 << mantissa_bits)
            exponent = 0
            if exponent_bits:
                # The exponent is a sign bit, then a magnitude with an implicit leading one.
                leading_one = 1 << (exponent_bits - 1)
                exponent = -field if field & leading_one else field | leading_one
            return math.ldexp(1 + mantissa / (1 << mantissa_bits), exponent)
    return math.ldexp(1, code - 23) if code else 0.0


@functools.cache
def _magnitudes() -> torch.Tensor:
    return torch.tensor([_magnitude(code) for code in range(_SIGN)], dtype=torch.float32, device="cpu")


def decode(codes: torch.Tensor) -> torch.Tensor:
    table = torch.cat([_magnitudes(), -_magnitudes()])
    table[_INFINITY], table[_SIGN | _INFINITY], table[_NAN] = math.inf, -math.inf, math.nan
    return table[codes.long()]


def encode(numbers: torch.Tensor) -> torch.Tensor:
    """Rounds to nearest with ties away from zero, and overflows to infinity."""
    numbers = numbers.float()
    ladder, codes = _magnitudes().sort()
    nearest = codes[torch.bucketize(numbers.abs().contiguous(), (ladder[:-1] + ladder[1:]) / 2, right=True)]
    signed = torch.where((numbers < 0) & (nearest != 0), nearest | _SIGN, nearest)
    return torch.where(numbers.isnan(), _NAN, signed).to(torch.uint8)
