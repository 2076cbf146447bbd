import pickle

import pytest

import tilepipe
from tilepipe import errors


@pytest.mark.parametrize(
    ("code", "caught_by", "missed_by"),
    [
        ("unsupported", [errors.NotSupported, NotImplementedError], errors.InvalidType),
        ("undefined-name", [errors.NameNotFound, NameError], errors.NotSupported),
        ("dtype-mismatch", [errors.InvalidType, TypeError], errors.OutOfRange),
        ("out-of-bounds", [errors.OutOfRange, ValueError], RuntimeError),
        ("a-future-code", [ValueError], errors.InvalidVal),
    ],
)
def test_the_first_error_picks_the_class_and_pickling_keeps_it(code, caught_by, missed_by):
    findings = [tilepipe.Finding("limit", "warning", "first"), tilepipe.Finding(code, "error", "second")]
    error = pickle.loads(pickle.dumps(errors.compile_error(findings)))
    assert all(isinstance(error, kind) for kind in [tilepipe.CompileError, *caught_by])
    assert not isinstance(error, missed_by)
    assert error.findings == findings and f"error[{code}]: second" in str(error)


@pytest.mark.parametrize("code", errors._KINDS_BY_CODE)
def test_every_code_has_a_class(code):
    error = errors.compile_error([tilepipe.Finding(code, "error", "bad")])
    assert error.message == "bad" and error.render(with_source=False) == f"error[{code}]: bad"
