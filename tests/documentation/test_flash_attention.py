"""The flash attention example against PyTorch. Any finding fails a test."""

import runpy

import numpy as np
import pytest

import tilepipe
from kit import assert_blames, findings_of
from tools import ROOT

torch = pytest.importorskip("torch")
EXAMPLE = ROOT / "examples" / "flash_attention.py"
flash_attention = runpy.run_path(str(EXAMPLE))["flash_attention"]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("heads", "queries", "keys", "blocks"),
    [(1, 1, 1, 1), (2, 128, 128, 4), (3, 65, 17, 1), (2, 300, 300, 1), (1, 130, 641, 2), (2, 513, 255, 3)],
)
def test_it_matches_pytorch_with_no_finding(heads, queries, keys, blocks, causal):
    rng = np.random.default_rng(0)
    # Scores that differ by tens, so that a wrong running maximum shows.
    q, k, v = (2 * rng.standard_normal((heads, length, 128)).astype(np.float16) for length in (queries, keys, keys))
    out = np.full_like(q, np.nan)
    with tilepipe.record() as run:
        flash_attention[None, blocks](q, k, v, out, causal)
    assert list(run.launches[0].findings) == []
    wide = (torch.from_numpy(each).double() for each in (q, k, v))
    expected = torch.nn.functional.scaled_dot_product_attention(*wide, is_causal=causal)
    np.testing.assert_allclose(out, expected.numpy(), atol=2e-3, rtol=2e-3)


def test_a_ring_between_vector_functions_that_is_a_slot_short(tmp_path):
    faulty = tmp_path / "faulty.py"
    faulty.write_text(EXAMPLE.read_text().replace("tiles(PRELOAD + 1,", "tiles(PRELOAD,"))
    q, k = np.ones((1, 128, 128), np.float16), np.ones((1, 640, 128), np.float16)
    finding = findings_of(runpy.run_path(str(faulty))["flash_attention"], q, k, k, np.empty_like(q), False)[0]
    assert finding.code == "race" and "needs 3 slots" in finding.help
    assert_blames(finding, "vf.load_align(factors", "vf.store_align(factors")
