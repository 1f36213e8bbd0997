"""The settings that methods on a function of the voxel grid share."""

from dataclasses import dataclass

from distsub.arrays import Array
from distsub.geometry.volumes import distance_function, pooled
from distsub.kinds.method import Method
from distsub.settings import between, one_of

#: A training set is filled up to this size with stock shapes.
LEAST_TRAINING = 128


@dataclass(frozen=True)
class VoxelMethod(Method):
    function: str = one_of("idt", "binary", "dt", "gdt", "ldt")
    sigma: float = between(3.0, 0.1, 128)
    k: float = between(5.0, 0.1, 128)

    @property
    def inputs(self) -> tuple[str, ...]:
        return ("occupancy",)

    def stock(self, count: int) -> int:
        return max(LEAST_TRAINING - count, 0)

    def volumes(self, occupancy: Array, finest: int = 128) -> Array:
        width = self.sigma if self.function == "gdt" else self.k
        return pooled(distance_function(occupancy, self.function, width), finest)
