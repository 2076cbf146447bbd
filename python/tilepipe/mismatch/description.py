"""A failed comparison as text."""

from __future__ import annotations

import functools
import textwrap

import numpy as np

from tilepipe.errors import Error
from tilepipe.findings import place_text
from tilepipe.mismatch.contrast import BLOCK, CORE, LOOPS, SITE, contrast
from tilepipe.mismatch.origin import Origin

MAX_GROUPS = 6


class Mismatch:
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.parameter = origin.kept.arguments[origin.argument].name
        self.contrast = contrast(origin)
        self._chains: dict[int, str] = {}

    @functools.cached_property
    def headline(self) -> str:
        origin = self.origin
        later = f" (a later launch of `{origin.later.kernel}` wrote none of them)" if origin.later else ""
        swapped = ", if that is the result, though it was passed as the expected value" * origin.is_swapped
        return f"{origin.wrong.sum()} wrong in `{self.parameter}` of `{origin.kept.kernel}`{swapped}{later}"

    @functools.cached_property
    def groups(self) -> list[str]:
        """The wrong elements by the line, the block and the iteration that stored them, the largest groups first."""
        origin = self.origin
        sites, rows = origin.table
        writers, counts = np.unique(origin.writers[origin.wrong], return_counts=True)
        lines = [f"{counts[0]} that nothing wrote"] * bool(writers[0] < 0)
        guilty, counts = rows[writers[writers >= 0]], counts[writers >= 0]
        for site in np.unique(guilty[:, SITE]):
            operation, location, loops = sites[site]
            own = guilty[:, SITE] == site
            groups, members = np.unique(guilty[own][:, : LOOPS + len(loops)], axis=0, return_inverse=True)
            sizes = np.bincount(members.ravel(), counts[own]).astype(int)
            lines.append(f"{sizes.sum()} from the `{operation}` at {place_text(location)}")
            for group in np.argsort(-sizes, kind="stable")[:MAX_GROUPS]:
                row = groups[group]
                where = [f"block {row[BLOCK]}", "cube core" if row[CORE] < 0 else f"vector core {row[CORE]}"]
                where += [f"{name} = {value}" for name, value in zip(loops, row[LOOPS:], strict=True)]
                lines.append(f"  {sizes[group]} in {', '.join(where)}")
            if len(groups) > MAX_GROUPS:
                lines.append(f"  and the rest in {len(groups) - MAX_GROUPS} more blocks or iterations")
        return lines

    def index_of(self, element: int) -> tuple[int, ...]:
        """`element` counts those of the compared array, row by row."""
        return tuple(map(int, np.unravel_index(element, self.origin.wrong.shape)))

    def chain(self, element: int) -> str:
        if element not in self._chains:
            index = self.index_of(element)
            try:
                text = str(self.origin.explain(index))
            except Error as error:
                text = f"It cannot be explained: {error.message}."
            self._chains[element] = f"{list(index)} should be {self.origin.reference[index]:.7g}:\n{text}"
        return self._chains[element]

    def __str__(self) -> str:
        details = textwrap.indent("\n".join([*self.contrast, *self.groups]), "  ")
        return f"{self.headline}:\n{details}\n\nThe first, {self.chain(int(np.argmax(self.origin.wrong)))}"
