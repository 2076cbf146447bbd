import textwrap

import pytest


@pytest.fixture
def kernel_of(load):
    """Makes a kernel of a body, which sees `out`, eight INT64 elements, and the run-time integer `n`."""

    def kernel_of(body, helpers=""):
        head = "@pl.jit\ndef kernel(out: pl.Tensor[[8], pl.DT_INT64], n: pl.DT_INT64 = 3):\n"
        body = textwrap.indent(textwrap.dedent(body), "    ")
        return load(f"import pypto_pro.language as pl\n{textwrap.dedent(helpers)}\n{head}{body}\n").kernel

    return kernel_of
