"""The vector unit, against the formulas and latencies that are published for the vendor's simulator."""

import linecache

import pypto_pro.language as pl
import pytest
from pypto_pro.language import Vf as vf

import tilepipe
from kit import tile

MHZ = 1650


def timeline_of(kernel, *args):
    with tilepipe.options(check="off"), tilepipe.record(timeline=True) as run:
        kernel(*args)
    return run.launches[0].timeline


def vector_cycles(kernel, *args):
    return MHZ * timeline_of(kernel, *args).busy_us["vector 0"]["V"]


def calling(function):
    @pl.jit()
    def kernel(count: pl.DT_INT64):
        with pl.section_vector():
            function(tile([256, 64], pl.DT_FP32), tile([256, 64], pl.DT_FP32, 0x10000), count)

    return kernel


@pl.vector_function
def adds(x, y, count: pl.DT_INT64):
    lanes = vf.create_mask()
    for i in pl.range(count):
        vf.store_align(y + 64 * i, vf.add(vf.load_align(x, 64 * i), vf.load_align(y, 64 * i), lanes), lanes)


@pl.vector_function
def exponentials(x, y, count: pl.DT_INT64):
    lanes = vf.create_mask()
    for i in pl.range(count):
        value = vf.load_align(x, 64 * i)
        value = vf.exp(value, lanes)
        vf.store_align(y + 64 * i, value, lanes)


@pytest.mark.parametrize("registers", [16, 128])
@pytest.mark.parametrize(("function", "fixed", "each"), [(adds, 55, 1.25), (exponentials, 63, 1.97)])
def test_a_function_takes_about_as_long_as_the_tile_operation_that_it_spells_out(function, fixed, each, registers):
    assert vector_cycles(calling(function), registers) == pytest.approx(fixed + each * registers, rel=0.15)


@pytest.mark.parametrize(("name", "cycles"), [("exp", 63 + 1.97 * 32), ("abs", 53 + 1.06 * 32)])
def test_tile_operations_have_their_own_rates(name, cycles):
    operation = getattr(pl, name)

    @pl.jit()
    def kernel():
        x = tile([32, 64], pl.DT_FP32)
        with pl.section_vector():
            operation(x, x)

    assert vector_cycles(kernel) == pytest.approx(cycles)


@pl.vector_function
def one_chain(x, y, count: pl.DT_INT64):
    lanes = vf.create_mask()
    a = vf.load_align(x)
    for _ in pl.range(count):
        a = vf.mul(a, a, lanes)
    vf.store_align(y, a, lanes)


@pl.vector_function
def two_chains(x, y, count: pl.DT_INT64):
    lanes = vf.create_mask()
    a, b = vf.load_align(x), vf.load_align(y)
    for _ in pl.range(count):
        a = vf.mul(a, a, lanes)
        b = vf.mul(b, b, lanes)
    vf.store_align(y, vf.add(a, b, lanes), lanes)


@pl.vector_function
def no_chain(x, y, count: pl.DT_INT64):
    lanes = vf.create_mask()
    for i in pl.range(count):
        a = vf.load_align(x, 64 * i)
        b, c, d = vf.adds(a, 1.0, lanes), vf.adds(a, 2.0, lanes), vf.adds(a, 3.0, lanes)
        vf.store_align(y + 64 * i, vf.add(vf.add(a, b, lanes), vf.add(c, d, lanes), lanes), lanes)


@pytest.mark.parametrize(
    ("function", "cycles"),
    [(one_chain, 4), (two_chains, 4), (no_chain, 6 / 2)],
    ids=["a product waits for the one before", "a second chain fills the gaps", "two instructions start in a cycle"],
)
def test_the_time_of_an_iteration(function, cycles):
    kernel = calling(function)
    assert (vector_cycles(kernel, 250) - vector_cycles(kernel, 50)) / 200 == pytest.approx(cycles, rel=0.05)


def test_the_lines_within_a_function_share_its_time():
    timeline = timeline_of(calling(exponentials), 200)
    by_text = {linecache.getline(__file__, line.location.line).strip(): line.busy_us for line in timeline.lines}
    assert sum(by_text.values()) == pytest.approx(timeline.busy_us["vector 0"]["V"])
    assert max(by_text, key=by_text.get) == "value = vf.exp(value, lanes)"
