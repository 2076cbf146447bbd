import runpy
from pathlib import Path


def test_the_softmax_example_matches_numpy_with_no_finding(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "softmax_registers.py"), run_name="__main__")
    assert "matches NumPy" in capsys.readouterr().out
