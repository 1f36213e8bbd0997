"""What slicers say about the volumes of a 3MF object. They say it beside the model, where every volume looks solid."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

#: Of PrusaSlicer and SuperSlicer; of Bambu Studio, Orca and their relatives.
SETTINGS_PARTS = ("metadata/slic3r_pe_model.config", "metadata/model_settings.config")


class Role(Enum):
    SOLID = auto()
    NEGATIVE = auto()  #: cut out of the solids before it
    HELPER = auto()  #: a modifier, a support blocker, an enforcer or the like


_ROLES = {
    "ModelPart": Role.SOLID,
    "normal_part": Role.SOLID,
    "NegativeVolume": Role.NEGATIVE,
    "negative_part": Role.NEGATIVE,
}


class Volume(NamedTuple):
    role: Role
    #: The id of one of the object's components, or a range of its own triangles.
    where: str | range


def marked_objects(settings: Any) -> Iterator[tuple[str, list[Volume]]]:
    """From the root of a settings part: the id and the volumes of each object that is not all solid."""
    for element in settings.iterfind("object"):
        volumes = [Volume(_role(each), _where(each)) for each in element.iterchildren("volume", "part")]
        if any(volume.role != Role.SOLID for volume in volumes):
            yield element.attrib["id"], volumes


def _role(volume: Any) -> Role:
    metadata = {each.get("key"): each.get("value") for each in volume.iterfind("metadata")}
    if name := volume.get("subtype") or metadata.get("volume_type"):
        return _ROLES.get(name, Role.HELPER)
    if metadata.get("modifier") == "1":  # from before there were types of volume
        return Role.HELPER
    return Role.SOLID


def _where(volume: Any) -> str | range:
    if "firstid" in volume.attrib:
        return range(int(volume.attrib["firstid"]), int(volume.attrib["lastid"]) + 1)
    return str(volume.attrib["id"])
