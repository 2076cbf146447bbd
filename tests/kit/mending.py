"""Runs `tilepipe fix` as a user would."""

import json
import textwrap

HEAD = """\
import numpy as np
import pypto_pro.language as pl

MTE2, V, MTE3 = pl.PipeType.MTE2, pl.PipeType.V, pl.PipeType.MTE3


def order(first, then):
    pl.system.sync_src(set_pipe=first, wait_pipe=then, event_id=0)
    pl.system.sync_dst(set_pipe=first, wait_pipe=then, event_id=0)


"""


def script(body, expected="x + x", blocks=1, rows=96, options="auto_mutex=False", before=""):
    """The body is a vector section. It has a tile `a` and a group `ring` of two, each of 16 x 64."""
    return f"""{HEAD}{textwrap.dedent(before)}
@pl.jit({options})
def kernel(x: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32], out: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32]):
    band = pl.TileType(shape=[16, 64], dtype=pl.DT_FP32)
    a = pl.make_tile(band, addr=0x8000)
    ring = pl.make_tile_group(type=band, addrs=0, depth=2)
    with pl.section_vector():
{textwrap.indent(textwrap.dedent(body).strip(), " " * 8)}


x = np.arange({rows} * 64, dtype=np.float32).reshape(-1, 64)
out = np.zeros_like(x)
kernel[None, {blocks}](x, out)
expected = {expected}
assert (out[: len(expected)] == expected).all()
"""


DOUBLING = """
    for i in pl.range(x.shape[0] // 16):
        tile = ring.next()
        pl.load_tile(tile, x, [i, 0])
        pl.add(tile, tile, tile)
        pl.store_tile(out, tile, [i, 0])
"""


class Folder:
    def __init__(self, python, path):
        self.python, self.path = python, path

    def fix(self, *arguments, files=None):
        return self.python("-m", "tilepipe", "fix", *arguments, files=files)

    def mend(self, text, *flags):
        """Gives the script as `fix` leaves it, which must then be clean, portable, and of no more interest to `fix`."""
        result = self.fix("--write", *flags, "script.py", files={"script.py": text})
        assert (result.returncode, result.stdout) == (0, ""), result.stderr
        self.predicted_us("script.py")
        again = self.fix(*flags, "script.py")
        assert (again.returncode, again.stdout) == (0, ""), again.stderr
        return (self.path / "script.py").read_text()

    def refuse(self, text):
        """Gives what `fix` says, which must leave the script alone."""
        result = self.fix("--write", "script.py", files={"script.py": text})
        assert (result.returncode, result.stdout) == (1, ""), result.stderr
        assert (self.path / "script.py").read_text() == text
        return result.stderr

    def predicted_us(self, file):
        result = self.python("-m", "tilepipe", "run", "--strict", "--json", "times.json", file)
        assert result.returncode == 0, result.stderr
        return [
            each["prediction"]["duration_us"] for each in json.loads((self.path / "times.json").read_text())["launches"]
        ]
