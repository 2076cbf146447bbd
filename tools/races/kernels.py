"""The correct kernels that the mutation studies break, and how each is launched."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from tools import ROOT
from tools.kernel_text import module_of

CORPUS = ROOT / "tests" / "races" / "correct_kernels.py"
Names = dict[str, Any]
#: The bytes of each result, so that a NaN equals itself.
Outputs = list[bytes]


@dataclass
class Case:
    file: Path
    #: Gets the names that the file defines, whether against Tilepipe or against the stand-in.
    launch: Callable[[Names], Outputs]
    #: The function to change, if not the whole file.
    function: str | None = None


def _random(*shape: int, dtype: type = np.float32) -> Any:
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def _example(file: str, kernel: str, blocks: int, *arguments: Any) -> Case:
    def launch(names: Names) -> Outputs:
        copies = copy.deepcopy(arguments)
        names[kernel][None, blocks](*copies)
        return [each.tobytes() for each in copies if isinstance(each, np.ndarray)]

    return Case(ROOT / "examples" / file, launch)


def _from_corpus(name: str) -> Case:
    def launch(names: Names) -> Outputs:
        # The corpus asserts that its result is right, which a mutant's need not be.
        with mock.patch.object(np.testing, "assert_array_equal") as comparison:
            names["CASES"][name]()
        return [comparison.call_args.args[0].tobytes()]

    return Case(CORPUS, launch, name)


def cases() -> dict[str, Case]:
    with module_of(CORPUS.read_text()) as names:
        found = {name: _from_corpus(name) for name in names["CASES"]}
    halves = _random(256, 384, dtype=np.float16), _random(384, 272, dtype=np.float16)
    heads = [_random(1, length, 128, dtype=np.float16) for length in (200, 520, 520, 200)]
    heads[3] += 1
    rows = _random(40, 1000, dtype=np.float16)
    return found | {
        "add": _example("add.py", "add", 2, _random(100, 400), _random(100, 400) + 1, _random(100, 400)),
        "first_kernel": _example("first_kernel.py", "twice", 1, _random(128, 64), _random(128, 64)),
        "double_buffering": _example("double_buffering.py", "double_buffer", 1, _random(256, 256), _random(256, 256)),
        "flash_attention": _example("flash_attention.py", "flash_attention", 1, *heads, False),
        "layer_norm": _example("layer_norm.py", "layer_norm", 1, rows, *_random(2, 1, 1000), rows + 1),
        "softmax_registers": _example("softmax_registers.py", "softmax", 1, _random(40, 1100), _random(40, 1100)),
        "matmul": _example("matmul.py", "matmul", 2, *halves, _random(256, 272)),
        "softmax": _example("softmax.py", "softmax", 1, _random(20, 2100), _random(20, 2100)),
    }
