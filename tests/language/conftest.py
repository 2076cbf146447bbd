import importlib.util
import itertools
import textwrap

import pytest


@pytest.fixture
def load(tmp_path):
    """Saves source text or bytes as a file, and imports it."""
    numbers = itertools.count()

    def load(source, name=None):
        path = tmp_path / f"{name or f'kernel_{next(numbers)}'}.py"
        path.write_bytes(source if isinstance(source, bytes) else textwrap.dedent(source).encode())
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load


@pytest.fixture
def kernel_of(load):
    """Makes a kernel of a body, which sees `out`, eight INT64 elements, and the run-time integer `n`."""

    def kernel_of(body, helpers=""):
        head = "@pl.jit\ndef kernel(out: pl.Tensor[[8], pl.DT_INT64], n: pl.DT_INT64 = 3):\n"
        body = textwrap.indent(textwrap.dedent(body), "    ")
        return load(f"import pypto_pro.language as pl\n{textwrap.dedent(helpers)}\n{head}{body}\n").kernel

    return kernel_of
