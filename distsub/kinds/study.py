"""What a kind's tables may ask of the pipeline. Kinds lie below it, so `experiments.thesis` supplies the work."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.evaluation.recognition import RecognitionScores
from distsub.evaluation.retrieval import QueryScores
from distsub.kinds.base import InputFile
from distsub.labels.classes import Labels
from distsub.locations import Location
from distsub.report import Strips

Result = TypeVar("Result")


class StudyIndex(ABC):
    """One index that a study has made."""

    @property
    @abstractmethod
    def ids(self) -> list[str]:
        """Of its models and of the files that failed."""

    @abstractmethod
    def views(self) -> Array:
        """The view of each model."""

    @abstractmethod
    def labels(self, given: Location | None) -> Labels:
        """With positions in `ids`."""

    @abstractmethod
    def map_files(self, function: Callable[[InputFile], Result], labels: Location) -> list[Result]:
        """The function of each labelled model's file."""

    @abstractmethod
    def basis_pictures(self, method: str) -> list[Strips]: ...

    @abstractmethod
    def retrieval(
        self, labels: Location, methods: Sequence[str], rule: str, fuse: str | None = None
    ) -> list[QueryScores]:
        """The scores of each method, and last of their fusion."""

    @abstractmethod
    def recognition(
        self,
        labels: Location | None,
        methods: Sequence[str],
        enrol: int,
        folds: int,
        queries: Location | None = None,
        fuse: str | None = None,
        hands: str | None = None,
    ) -> RecognitionScores:
        """As `evaluate --enrol`."""


@dataclass(frozen=True)
class Study(ABC):
    """The user's gallery and labels, and a folder to work in."""

    source: Location
    work: Path
    labels: Location | None
    queries: Location | None

    @abstractmethod
    def index(
        self,
        name: str,
        methods: Sequence[str],
        *,
        source: Location | None = None,
        settings: Mapping[str, float] | None = None,
        fit_on: Location | None = None,
    ) -> StudyIndex:
        """Create or update the index of this name in the work folder."""

    @abstractmethod
    def write(self, name: str, text: str) -> Path:
        """Write a file in the work folder."""

    def refuse(self, *options: str) -> None:
        """For options that a kind's tables have no use for."""
        for option in options:
            if getattr(self, option) is not None:
                raise DistsubError(f"the tables for this kind take no --{option}")
