"""`pypto.options`."""

from __future__ import annotations

from typing import TypeVar

_Decorated = TypeVar("_Decorated")


class options:
    """A decorator and context manager. Its settings steer PyPTO's tensor-level compiler, not tile kernels."""

    def __init__(self, *args: object, **settings: object) -> None:
        pass

    def __call__(self, decorated: _Decorated) -> _Decorated:
        return decorated

    def __enter__(self) -> options:
        return self

    def __exit__(self, *exception: object) -> None:
        pass
