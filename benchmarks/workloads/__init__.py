"""Kernels of each kind, beside PyTorch giving the same result."""

from collections.abc import Callable
from dataclasses import dataclass

from . import integers, large_tiles, registers, scaled_products, slow_forms, small_tiles, threads
from .workload import Workload

MILLION = 1 << 20


@dataclass
class Row:
    name: str
    #: What PyTorch runs.
    baseline: str
    #: Takes a size, to which the work is proportional.
    make: Callable[[int], Workload]
    size: int
    threads: int = 1


ROWS = [
    Row("SIMT axpy, 1M", "`add`", threads.scaling_and_adding, MILLION),
    Row("SIMT gather, 1M", "`gather`", threads.gathering, MILLION),
    Row("SIMT scatter, 1M", "`scatter_`", threads.scattering, MILLION),
    Row("SIMT histogram, 1M into 256", "`bincount`", threads.counting, MILLION),
    Row("SIMT transpose through UB, 1024x1024", "`copy_`", threads.transposing, 1024),
    Row("SIMT row sums by shuffles, 1024x1024", "`sum`", threads.summing_by_warps, 1024),
    Row("Scalar prefix sum, 1M", "`cumsum`", small_tiles.summing_prefixes, MILLION),
    Row("Add on 1x64 tiles, 1M", "`add`", small_tiles.adding_by_rows, MILLION // 64),
    Row("Embedding, 16,384 rows of 128", "`index_select`", small_tiles.embedding, 16384),
    Row("vf gather, 1024x1024", "`gather`", lambda rows: registers.permuting(rows, False), 1024),
    Row("vf scatter, 1024x1024", "`scatter_`", lambda rows: registers.permuting(rows, True), 1024),
    Row("vf cast FP32 to BF16, 4096x1024", "`copy_`", registers.casting, 4096),
    Row("vf gated scan, 4096x1024", "`addcmul`", registers.scanning, 4096),
    Row("vf softmax, 4096x1024", "`softmax`", lambda rows: large_tiles.normalising(rows, True), 4096),
    Row("vf RMSNorm, 4096x1024", "`rms_norm`", registers.normalising, 4096),
    Row("INT32 division, 4096x1024", "`div`", integers.dividing, 4096),
    Row("INT32 product, 4096x1024", "`mul`", integers.multiplying, 4096),
    Row("MX FP8 matmul 512^3", "dequantise, `mm`", lambda rows: scaled_products.multiplying(rows, 512), 512),
    Row("FP32 add 4096x4096", "`add`", large_tiles.adding, 4096, threads=2),
    Row("FP16 matmul 1024^3", "FP32 `mm`", lambda rows: large_tiles.multiplying(rows, 1024), 1024, threads=2),
    Row("Tile softmax, 4096x1024", "`softmax`", lambda rows: large_tiles.normalising(rows, False), 4096, threads=2),
    Row("FP16 attention 8x1024x128", "FP32 attention", lambda heads: large_tiles.attending(heads, 1024), 8, threads=2),
]

#: The size of each is its number of elements.
SLOW_ROWS = [
    Row("SIMT threads that use an atomic's result, as a ticket", "`arange`", slow_forms.taking_tickets, MILLION // 4),
    Row("A histogram by scalar reads and writes", "`bincount`", slow_forms.counting_by_scalars, MILLION),
    Row("One element for each SIMT thread, in blocks of 256", "`add`", slow_forms.adding_in_small_blocks, MILLION),
    Row("SIMT stores under an `if`, as in a ReLU", "`clamp`", slow_forms.storing_under_a_condition, MILLION),
    Row("A SIMT transpose without UB", "`copy_`", slow_forms.transposing_directly, MILLION),
    Row("Scattered scalar writes on which two blocks race", "`scatter_`", slow_forms.scattering_twice, MILLION // 8),
]
