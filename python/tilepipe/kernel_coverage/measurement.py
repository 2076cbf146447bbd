"""Adds to the data of the coverage.py measurement that is running, if there is one."""

from __future__ import annotations

import sys
import threading
import warnings
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING

from tilepipe.kernel_coverage.arcs import Arc

if TYPE_CHECKING:
    import coverage

_lock = threading.Lock()
_writers: weakref.WeakKeyDictionary[coverage.Coverage, _Writer] = weakref.WeakKeyDictionary()


def current_measurement() -> coverage.Coverage | None:
    # Nothing can be measuring unless coverage.py has been imported. The user's own module may have that name too.
    current = getattr(getattr(sys.modules.get("coverage"), "Coverage", None), "current", None)
    return current() if current else None


def add_arcs(measurement: coverage.Coverage, arcs_by_file: Mapping[str, set[Arc]]) -> None:
    with _lock:
        writer = _writers.setdefault(measurement, _Writer())
        writer.add(measurement, arcs_by_file)


class _Writer:
    """Remembers what is slow to ask of one measurement."""

    def __init__(self) -> None:
        self._data: coverage.CoverageData | None = None
        #: The name that each file has in the data. None for a file that the measurement's settings leave out.
        self._names: dict[str, str | None] = {}

    def add(self, measurement: coverage.Coverage, arcs_by_file: Mapping[str, set[Arc]]) -> None:
        if self._data is None or not arcs_by_file.keys() <= self._names.keys():
            with warnings.catch_warnings():
                # It warns of modules that are not imported yet. If that is still so at the end, it warns again then.
                warnings.simplefilter("ignore")
                self._data = measurement.get_data()
            self._names |= {file: _name_in(measurement, self._data, file) for file in arcs_by_file}
        measured = {name: arcs for file, arcs in arcs_by_file.items() if (name := self._names[file])}
        if measurement.get_option("run:branch"):
            self._data.add_arcs(measured)
        else:
            self._data.add_lines({name: {line for _, line in arcs if line > 0} for name, arcs in measured.items()})


def _name_in(measurement: coverage.Coverage, data: coverage.CoverageData, file: str) -> str | None:
    """Python itself ran the `def` of each function, so the data already has every file that is to be measured."""
    from coverage.files import canonical_filename, relative_filename

    name = canonical_filename(file)
    if measurement.get_option("run:relative_files"):
        name = relative_filename(name)
    return name if name in data.measured_files() else None
