"""`pl.pipeline`: marks the stages of a loop, which the core then overlaps."""

from __future__ import annotations

from tilepipe.frontend import stages

__all__ = ["pipeline"]


class _Pipeline:
    __name__ = "pl.pipeline"
    PipelineConfig = stages.PipelineConfig
    stage = stages.Stage


pipeline = _Pipeline()
