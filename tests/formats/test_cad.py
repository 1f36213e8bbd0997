import importlib
import io
import re
import sys

import numpy as np
import pytest
from OCP.BRep import BRep_Builder
from OCP.BRepAdaptor import BRepAdaptor_Surface
from OCP.BRepPrimAPI import BRepPrimAPI_MakeCone
from OCP.BRepTools import BRepTools
from OCP.GeomAbs import GeomAbs_BSplineSurface, GeomAbs_Cone
from OCP.gp import gp_Ax1, gp_Dir, gp_Pnt, gp_Trsf
from OCP.IGESControl import IGESControl_Writer
from OCP.STEPControl import STEPControl_AsIs, STEPControl_Writer
from OCP.TopLoc import TopLoc_Location
from OCP.TopoDS import TopoDS_Compound

from distsub.errors import BadFileError, UnavailableFileError
from distsub.formats import brep, read_mesh
from tests.formats.writers import read
from tests.helpers import as_trimesh

#: A disc of radius 10 mm.
STEP = b"""ISO-10303-21;HEADER;FILE_DESCRIPTION((''),'2;1');FILE_NAME('','',(''),(''),'','','');
FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));ENDSEC;DATA;
#1=APPLICATION_CONTEXT('');#2=PRODUCT('disc','disc','',(#3));#3=PRODUCT_CONTEXT('',#1,'mechanical');
#4=PRODUCT_DEFINITION_FORMATION('','',#2);#5=PRODUCT_DEFINITION('design','',#4,#6);
#6=PRODUCT_DEFINITION_CONTEXT('part definition',#1,'design');#7=PRODUCT_DEFINITION_SHAPE('','',#5);
#8=SHAPE_DEFINITION_REPRESENTATION(#7,#9);#9=MANIFOLD_SURFACE_SHAPE_REPRESENTATION('',(#10),#30);
#10=SHELL_BASED_SURFACE_MODEL('',(#11));#11=OPEN_SHELL('',(#12));#12=ADVANCED_FACE('',(#13),#20,.T.);
#13=FACE_BOUND('',#14,.T.);#14=EDGE_LOOP('',(#15));#15=ORIENTED_EDGE('',*,*,#16,.T.);
#16=EDGE_CURVE('',#17,#17,#19,.T.);#17=VERTEX_POINT('',#18);#18=CARTESIAN_POINT('',(10.,0.,0.));
#19=CIRCLE('',#21,10.);#20=PLANE('',#21);#21=AXIS2_PLACEMENT_3D('',#22,#23,#24);
#22=CARTESIAN_POINT('',(0.,0.,0.));#23=DIRECTION('',(0.,0.,1.));#24=DIRECTION('',(1.,0.,0.));
#30=(GEOMETRIC_REPRESENTATION_CONTEXT(3)GLOBAL_UNIT_ASSIGNED_CONTEXT((#31,#32))REPRESENTATION_CONTEXT('',''));
#31=(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT(.MILLI.,.METRE.));#32=(NAMED_UNIT(*)PLANE_ANGLE_UNIT()SI_UNIT($,.RADIAN.));
ENDSEC;END-ISO-10303-21;
"""
MILLIMETRES = b"#31=(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT(.MILLI.,.METRE.));"
INCHES = MILLIMETRES.replace(b"#31", b"#41") + (
    b"#31=(CONVERSION_BASED_UNIT('INCH',#42)LENGTH_UNIT()NAMED_UNIT(#43));"
    b"#42=LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(25.4),#41);#43=DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.);"
)
#: Of radii 5 and 2, and 4 high.
CONE_AREA = np.pi * (5**2 + 2**2 + (5 + 2) * 5)
CONE_VOLUME = np.pi * 4 * (5**2 + 5 * 2 + 2**2) / 3


def cone():
    return BRepPrimAPI_MakeCone(5, 2, 4).Shape()


def as_step(shape):
    writer = STEPControl_Writer()
    writer.Transfer(shape, STEPControl_AsIs)
    out = io.BytesIO()
    writer.WriteStream(out)
    return out.getvalue()


def as_iges(shape, unit="MM", solids=False):
    writer = IGESControl_Writer(unit, int(solids))
    writer.AddShape(shape)
    out = io.BytesIO()
    writer.Write(out)
    return out.getvalue()


@pytest.mark.parametrize(
    ("unit", "metres"),
    [
        (MILLIMETRES, 1e-3),
        (MILLIMETRES.replace(b".MILLI.", b".CENTI."), 1e-2),
        (MILLIMETRES.replace(b".MILLI.", b".MICRO."), 1e-6),
        (MILLIMETRES.replace(b".MILLI.", b"$"), 1),
        (INCHES, 0.0254),
        (INCHES.replace(b"INCH", b"foot").replace(b"25.4", b"304.8"), 0.3048),
    ],
    ids=["mm", "cm", "micron", "m", "inch", "foot"],
)
def test_step_keeps_its_numbers_and_its_unit(unit, metres):
    disc = read_mesh("a.STEP", STEP.replace(MILLIMETRES, unit))
    assert disc.metres == metres
    assert as_trimesh(disc).area == pytest.approx(np.pi * 10**2, rel=0.01)


def test_a_unit_of_another_name_keeps_its_size():
    disc = read_mesh("a.step", STEP.replace(MILLIMETRES, INCHES.replace(b"INCH", b"Zoll")))
    assert disc.vertices.max() * disc.metres == pytest.approx(0.254)


@pytest.mark.parametrize("solids", [False, True])
@pytest.mark.parametrize(("unit", "millimetres"), [("MM", 1), ("IN", 25.4)])
def test_iges_keeps_its_numbers_and_its_unit(unit, millimetres, solids, capfd):
    data = as_iges(cone(), unit, solids)
    for saved in (data, data.replace(b"\n", b"\r\n") + b"\r\n"):
        mesh = read_mesh("a.igs", saved)
        assert mesh.metres == pytest.approx(millimetres / 1000)
        assert as_trimesh(mesh).area == pytest.approx(CONE_AREA / millimetres**2, rel=0.01)
    assert not capfd.readouterr().out


@pytest.mark.parametrize(("name", "write"), [("a.stp", as_step), ("a.iges", as_iges)])
def test_an_assembly_places_each_instance(name, write):
    half_turn = gp_Trsf()
    half_turn.SetRotation(gp_Ax1(gp_Pnt(10, 0, 0), gp_Dir(0, 1, 0)), np.pi)
    assembly = TopoDS_Compound()
    builder = BRep_Builder()
    builder.MakeCompound(assembly)
    part = cone()
    builder.Add(assembly, part)
    builder.Add(assembly, part.Moved(TopLoc_Location(half_turn)))
    found = read(name, write(assembly))
    assert (found.area, found.volume) == pytest.approx((2 * CONE_AREA, 2 * CONE_VOLUME), rel=0.01)
    np.testing.assert_allclose(found.bounds, [[-5, -5, -4], [25, 5, 4]], atol=0.02)


def drop_triangles(monkeypatch, *surface_types):
    """Make the mesher fail as it does on some real files, for faces of these types."""
    run_mesher = brep._run_mesher

    def failing(shape):
        run_mesher(shape)
        for face in brep._faces(shape):
            if BRepAdaptor_Surface(face).GetType() in surface_types:
                BRepTools.Clean_s(face)

    monkeypatch.setattr(brep, "_run_mesher", failing)


def test_a_face_that_the_mesher_drops_is_meshed_another_way(monkeypatch):
    drop_triangles(monkeypatch, GeomAbs_Cone)
    found = read("a.step", as_step(cone()))
    assert (found.area, found.volume) == pytest.approx((CONE_AREA, CONE_VOLUME), rel=0.01)


def test_a_face_that_stays_unmeshed_is_refused(monkeypatch):
    drop_triangles(monkeypatch, GeomAbs_Cone, GeomAbs_BSplineSurface)
    with pytest.raises(BadFileError, match=r"cannot mesh, which would leave 54\.69% "):
        read("a.step", as_step(cone()))


@pytest.mark.parametrize("record", [b"CONICAL_SURFACE", b"ADVANCED_FACE", b"CIRCLE"])
def test_geometry_that_cannot_be_built_is_refused(record, capfd):
    with pytest.raises(BadFileError, match="cannot build, which would leave a hole"):
        read("a.step", as_step(cone()).replace(record, b"UNHEARD_OF", 1))
    assert not capfd.readouterr().out


@pytest.mark.parametrize(("solids", "surface_type"), [(False, b"120"), (True, b"194")])
def test_an_iges_face_that_cannot_be_built_is_refused(solids, surface_type):
    damaged = re.sub(rb"(?m)^( *)" + surface_type + rb"\b", rb"\g<1>999", as_iges(cone(), solids=solids))
    with pytest.raises(BadFileError, match="cannot build, which would leave a hole"):
        read("a.igs", damaged)


def test_refusals_name_the_cause():
    external = STEP.replace(b"#1=", b"#99=DOCUMENT_FILE('../b.stp','',$,#1,'',$);#1=")
    for name, data, cause in [
        ("a.stp", external, "other files"),
        ("a.stp", STEP[:-30], "cut short"),
        ("a.stp", b"ISO-10303-21; ( END-ISO-10303-21;", "cannot be parsed"),
        ("a.stp", STEP.replace(b"#8=SHAPE_DEF", b"#8=X").replace(b"#9=MANIFOLD", b"#9=X"), "no solid or surface"),
        ("a.igs", STEP, "not an IGES file"),
        ("a.igs", as_iges(cone())[:-200], "cut short"),
    ]:
        with pytest.raises(BadFileError, match=cause):
            read_mesh(name, data)


@pytest.mark.parametrize("extension", ["step", "iges"])
def test_the_extra_is_named(extension, monkeypatch):
    module = importlib.import_module(f"distsub.formats.{extension}")
    monkeypatch.delitem(sys.modules, module.__name__)
    monkeypatch.setitem(sys.modules, "OCP.IFSelect", None)
    with pytest.raises(UnavailableFileError, match=r"pip install '\.\[step\]'"):
        read_mesh(f"a.{extension}", STEP)
