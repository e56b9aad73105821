"""Decide which walks over the environment make a test depend on every variable.

Lookups in a copy can't be observed, so every walk does, unless its copy is given to a child
process. A Python child records the variables that it reads itself.
"""

from collections.abc import Collection
from dataclasses import dataclass
from types import FrameType

from shortlist.languages.python.recording.environment import list_literal_names
from shortlist.languages.python.recording.fill_graph import ExternalDependencies
from shortlist.languages.python.recording.fill_log import FillLog
from shortlist.languages.python.recording.observer import Dependencies
from shortlist.model import keys


@dataclass(slots=True)
class _Walk:
    sinks: Collection[Dependencies]
    dependencies: Dependencies
    period: int
    module_globals: dict[str, object] | None  # If a module's top level made it.


class EnvironmentWalkTracker:
    """Holds each walk back until it is known what became of its copy."""

    def __init__(self, log: FillLog) -> None:
        self._log = log
        self._walks: list[_Walk] = []
        self._top_level_walks: list[_Walk] = []
        self._batch_walks: list[_Walk] = []

    def add_walk(self, frame: FrameType, sinks: Collection[Dependencies]) -> ExternalDependencies:
        """Add a walk by the code in ``frame``, which counts for ``sinks``. Return what it used."""
        module_globals = frame.f_globals if frame.f_code.co_name == "<module>" else None
        walk = _Walk(sinks, {keys.ENVIRONMENT_WALK: 0}, self._log.period, module_globals)
        self._walks.append(walk)
        self._batch_walks.append(walk)
        if module_globals is not None:
            self._top_level_walks.append(walk)
        return ExternalDependencies(walk.dependencies, includes_python_lines=False)

    def add_transfer(self, environment: object) -> None:
        """Exempt the walk that made ``environment``, with which a process is about to start."""
        origins = [
            walk
            for walk in self._top_level_walks
            if any(value is environment for value in list((walk.module_globals or {}).values()))
        ]
        if not origins and self._walks and self._walks[-1].period == self._log.period:
            origins = self._walks
        if origins:
            origins[-1].dependencies.pop(keys.ENVIRONMENT_WALK, None)

    def end_batch(self) -> None:
        """Add to the batch's walks the names that its functions may have looked up in a copy."""
        if self._batch_walks:
            functions = self._log.list_batch_functions()
            names = {name for function in functions for name in list_literal_names(function.code)}
            while self._batch_walks:
                self._batch_walks.pop().dependencies |= {keys.ENV + name: 0 for name in names}

    def credit_walkers(self) -> None:
        """Add what each walk depends on to its sinks."""
        for walk in self._walks:
            for sink in walk.sinks:
                sink |= walk.dependencies
