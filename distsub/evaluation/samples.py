"""People's samples in a biometric protocol, failed files included."""

from dataclasses import dataclass

from distsub.arrays import Array

#: In place of a position in the gallery, for a file that could not be described.
FAILED = -1
#: In place of a failed file's view.
UNKNOWN_VIEW = -1


@dataclass(frozen=True)
class Samples:
    """In name order."""

    numbers: Array  #: tell samples apart, even failed ones
    people: Array
    views: Array
    models: Array  #: (sample, file): gallery positions, or FAILED. A sample of several views has a file for each.

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, which: Array) -> "Samples":
        return Samples(self.numbers[which], self.people[which], self.views[which], self.models[which])

    @property
    def failed(self) -> Array:
        failed: Array = (self.models == FAILED).any(axis=1)
        return failed
