"""Small files of the scene formats, written without the code under test."""

import base64
import io
import json
import zipfile

import numpy as np
import trimesh

from distsub.formats import read_mesh
from tests.helpers import as_trimesh

CORE = "http://schemas.microsoft.com/3dmanufacturing/core/2015/02"
_COMPONENT_TYPES = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}
_ACCESSOR_TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


def box(low=(0, 0, 0), high=(1, 2, 3)):
    return trimesh.creation.box(bounds=np.array([low, high], float))


def read(name, data):
    return as_trimesh(read_mesh(name, data))


def words(values):
    return " ".join(map(str, np.ravel(values).tolist()))


class Gltf:
    """A document with one mesh of one primitive, and a buffer that grows."""

    def __init__(self):
        self.buffer = b""
        self.primitive = {"attributes": {}}
        self.document = {
            "asset": {"version": "2.0"},
            "nodes": [{"mesh": 0}],
            "meshes": [{"primitives": [self.primitive]}],
            "accessors": [],
            "bufferViews": [],
        }

    def view(self, data):
        self.document["bufferViews"].append({"buffer": 0, "byteOffset": len(self.buffer), "byteLength": len(data)})
        self.buffer += data + bytes(-len(data) % 4)
        return len(self.document["bufferViews"]) - 1

    def accessor(self, values, dtype="float32", stored=True, **options):
        values = np.asarray(values, dtype).reshape(len(values), -1)
        accessor = {"componentType": _COMPONENT_TYPES[dtype], "count": len(values), **options}
        accessor["type"] = _ACCESSOR_TYPES[values.shape[1]]
        if stored:
            accessor["bufferView"] = self.view(values.tobytes())
        self.document["accessors"].append(accessor)
        return len(self.document["accessors"]) - 1

    def with_mesh(self, mesh):
        self.primitive["attributes"]["POSITION"] = self.accessor(mesh.vertices)
        self.primitive["indices"] = self.accessor(mesh.faces.ravel(), "uint16")
        return self

    def dump(self):
        buffer = {"uri": f"data:;base64,{base64.b64encode(self.buffer).decode()}", "byteLength": len(self.buffer)}
        return json.dumps(self.document | {"buffers": [buffer]}).encode()


def mesh_object(number, mesh, kind="model", inside=""):
    vertices = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in mesh.vertices)
    triangles = "".join(f'<triangle v1="{a}" v2="{b}" v3="{c}"/>' for a, b, c in mesh.faces)
    geometry = f"<mesh><vertices>{vertices}</vertices><triangles>{triangles}</triangles></mesh>"
    return f'<object id="{number}" type="{kind}">{inside}{geometry}</object>'


def threemf_parts(objects, items=(1,), attributes=""):
    build = "".join(f'<item objectid="{item}"/>' for item in items)
    model = f'<model xmlns="{CORE}" {attributes}><resources>{objects}</resources><build>{build}</build></model>'
    return {"_rels/.rels": '<r><Relationship Target="/3D/a.model" Type="x/3dmodel"/></r>', "3D/a.model": model}


def zipped(parts):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as package:
        for name, content in parts.items():
            package.writestr(zipfile.ZipInfo(name), content)
    return out.getvalue()


def prusa_parts(*volumes):
    """A PrusaSlicer project of one object, from (type of volume, mesh)."""
    settings = ""
    first = 0
    for kind, mesh in volumes:
        metadata = f'<metadata type="volume" key="volume_type" value="{kind}"/>'
        settings += f'<volume firstid="{first}" lastid="{first + len(mesh.faces) - 1}">{metadata}</volume>'
        first += len(mesh.faces)
    whole = trimesh.util.concatenate([mesh for _, mesh in volumes])
    config = f'<config><object id="1">{settings}</object></config>'
    return threemf_parts(mesh_object(1, whole)) | {"Metadata/Slic3r_PE_model.config": config}


def bambu_parts(*volumes):
    """A Bambu Studio project of one object, from (subtype, mesh). Each mesh is stored mirrored and moved."""
    objects = components = settings = ""
    for number, (subtype, mesh) in enumerate(volumes, 2):
        stored = mesh.copy().apply_translation([-7, 0, 0]).apply_scale([-1, 1, 1])
        objects += mesh_object(number, stored, "model" if subtype == "normal_part" else "other")
        components += f'<component objectid="{number}" transform="-1 0 0 0 1 0 0 0 1 7 0 0"/>'
        settings += f'<part id="{number}" subtype="{subtype}"/>'
    objects += f'<object id="1"><components>{components}</components></object>'
    config = f'<config><object id="1">{settings}</object></config>'
    return threemf_parts(objects) | {"Metadata/model_settings.config": config}


def dae(mesh):
    """In units of half a metre, under a node that scales by 1.5 and then moves by 0.5 along x."""
    count = len(mesh.vertices)
    return f"""<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset><unit meter="0.5" name="half"/></asset>
<library_geometries><geometry id="g"><mesh><source id="s">
<float_array id="a" count="{3 * count}">{words(mesh.vertices)}</float_array>
<technique_common><accessor source="#a" count="{count}" stride="3">
<param name="X" type="float"/><param name="Y" type="float"/><param name="Z" type="float"/>
</accessor></technique_common></source>
<vertices id="v"><input semantic="POSITION" source="#s"/></vertices>
<triangles count="{len(mesh.faces)}"><input semantic="VERTEX" source="#v" offset="0"/><p>{words(mesh.faces)}</p>
</triangles></mesh></geometry></library_geometries>
<library_visual_scenes><visual_scene id="w"><node id="n">
<translate>0.5 0 0</translate><scale>1.5 1.5 1.5</scale><instance_geometry url="#g"/>
</node></visual_scene></library_visual_scenes>
<scene><instance_visual_scene url="#w"/></scene></COLLADA>"""


def fbx(vertices, polygons):
    """Text FBX that shows one mesh twice: as it is, and as a child that is doubled in size and moved by 20 along x."""
    corners = [corner for polygon in polygons for corner in (*polygon[:-1], ~polygon[-1])]
    return f"""; FBX 7.4.0 project file
FBXHeaderExtension: {{
  FBXHeaderVersion: 1003
  FBXVersion: 7400
}}
GlobalSettings: {{
  Properties70: {{
    P: "UnitScaleFactor", "double", "Number", "",2.54
  }}
}}
Objects: {{
  Geometry: 1, "Geometry::part", "Mesh" {{
    Vertices: *{np.size(vertices)} {{
      a: {words(vertices).replace(" ", ",")}
    }}
    PolygonVertexIndex: *{len(corners)} {{
      a: {words(corners).replace(" ", ",")}
    }}
  }}
  Model: 2, "Model::parent", "Mesh" {{
    Version: 232
  }}
  Model: 3, "Model::child", "Mesh" {{
    Version: 232
    Properties70: {{
      P: "Lcl Translation", "Lcl Translation", "", "A",20,0,0
      P: "Lcl Scaling", "Lcl Scaling", "", "A",2,2,2
    }}
  }}
}}
Connections: {{
  C: "OO",2,0
  C: "OO",3,2
  C: "OO",1,2
  C: "OO",1,3
}}
""".encode()
