"""What the methods on a function of the voxel grid share."""

from dataclasses import dataclass

from distsub.arrays import Array
from distsub.geometry.volumes import distance_function, pooled
from distsub.kinds.method import KnownPoses, Method
from distsub.settings import between, one_of
from distsub.subspaces.alignment import class_based_poses
from distsub.subspaces.streams import Stream

#: A training set is filled up to this size with procedural shapes.
LEAST_TRAINING = 128


@dataclass(frozen=True)
class VoxelMethod(Method):
    function: str = one_of("idt", "binary", "dt", "gdt", "ldt")
    sigma: float = between(3.0, 0.1, 128)
    k: float = between(5.0, 0.1, 128)

    @property
    def inputs(self) -> tuple[str, ...]:
        return ("occupancy",)

    def synthetic_count(self, count: int) -> int:
        return max(LEAST_TRAINING - count, 0)

    def volumes(self, occupancy: Array, finest: int = 128) -> Array:
        width = self.sigma if self.function == "gdt" else self.k
        return pooled(distance_function(occupancy, self.function, width), finest)


@dataclass(frozen=True)
class ThesisMethod(VoxelMethod, KnownPoses):
    def known_poses(self, fields: Stream, classes: Array) -> Array:
        """Thesis 6.7.4."""
        volumes = fields.map(lambda stored: self.volumes(stored["occupancy"]))
        return class_based_poses(volumes, classes)
