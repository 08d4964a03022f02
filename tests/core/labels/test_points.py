"""Labels in the forms that people have them."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rasterio.warp import transform
from scipy.io import savemat

from hyperswath_core.errors import InputError
from hyperswath_core.labels.cells import decimal_mark, to_degrees, to_number
from hyperswath_core.labels.points import read_points
from hyperswath_core.scenes.envi_writer import envi_writer
from hyperswath_core.scenes.map_headers import grid_of_header
from hyperswath_core.scenes.scene import Scene

GRID = grid_of_header({"map info": "UTM, 1, 1, 300000, 3400000, 2, 2, 16, North, WGS-84"})
SCENE = Scene(Path("day 1/flight.hdr"), np.ones((100, 40, 3)), grid=GRID)
WANTED = [(70, 10, "Pea Green"), (5, 30, "brown")]
EAST, NORTH = [300021, 300061], [3399859, 3399989]
LON, LAT = transform("EPSG:32616", "EPSG:4326", EAST, NORTH)


@pytest.fixture
def read(tmp_path):
    def read(content, name="p.csv", scenes=(SCENE,), **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_points(tmp_path / name, scenes, **options)

    return read


def brief(points):
    return [(point.line, point.sample, point.label) for point in points]


def table(header, xs, ys):
    return f"{header}\n{xs[0]},{ys[0]},Pea Green\n{xs[1]},{ys[1]},brown\n"


@pytest.mark.parametrize(
    "content",
    [
        "line,sample,class\n70,10,Pea Green\n5,30,brown",
        "\ufeffsep=;\r\nSurvey, day 1;;\r\n\r\nRow ;COL;Label\r\n"
        "70,0;10,2; Pea  Green\r\n;;\r\n5;30;brown",
        "line\tsample\tclass\r70\t10\tPea Green\r5\t30\tbrown\r".encode("utf-16"),
        'note,line,sample,class\nMüller,70,10,Pea Green\n"a,\nb",\'5,3E+01,brown'.encode("cp1252"),
        'line sample class\n70  10 "Pea Green"\n5 30 brown\n',
        "line,sample,class\npx,[pixels],\n70,10,Pea Green\n5,30,brown",
        "```csv\nline,sample,class\n-,-,-\n70,10,Pea Green\n5,30,brown\n```\n",
        table("lat,lon,class\n°N,deg (WGS84),text", LAT, LON),
        table("lat,lon,class", LAT, LON).replace("-", "\u2212"),
        table("x,y,type", [10, 30], [70, 5]),
        table("pixel_x,pixel_y,type", [10, 30], [70, 5]),
        table("X,Y,type", EAST, NORTH),
        table("X,Y,type", LON, LAT),
        table("Easting (m),Northing (m),Target class", EAST, NORTH),
        table("E,N,class", ['"300,021"', "300 061"], ['"3,399,859"', "3399989.0"]).replace(
            "E,N", "utm_e,utm_n"
        ),
        table("GPSLatitude,GPSLongitude,material", LAT, LON),
        table("lat,lon,class", [f"{y}° N" for y in LAT], [f"W{-x}" for x in LON]),
    ],
)
def test_forms_of_a_table(read, content):
    assert brief(read(content)) == WANTED


@given(st.floats(-1e7, 1e7), st.sampled_from([(",", "."), (".", ","), (" ", ","), ("", ",")]))
def test_numbers_of_any_locale(value, marks):
    cell = f"{value:,.2f}".translate(str.maketrans({",": marks[0], ".": marks[1]}))
    assert to_number(cell, decimal_mark([cell], ";")) == round(value, 2)


@pytest.mark.parametrize(
    "cell", ["30°21'36\"S", "S 30 21.6", "-30:21:36", "\u221230,36", "30º21,6'S"]
)
def test_angles(cell):
    assert to_degrees(cell, "", "NS")[0] == pytest.approx(-30.36)


def test_named_columns_and_another_coordinate_system(read):
    content = table("a,b,what", *transform("EPSG:32616", "EPSG:3857", EAST, NORTH))
    columns = {"easting": "A", "northing": "b", "class": "what"}
    assert brief(read(content, columns=columns, crs="epsg:3857")) == WANTED
    with pytest.raises(InputError, match=r"every point lies outside.*--crs"):
        read(content, columns=columns)


def test_classes_match_whatever_their_case_or_spacing(read):
    content = "line,sample,class\n1,1,Pea Green\n2,2,red\n3,3,pea_green\n4,4, PEAGREEN\n5,5,blue"
    found = read(content, classes=["Blue", "pea-green"])
    assert [point.label for point in found] == ["blue"] + 3 * ["Pea Green"]
    with pytest.raises(InputError, match="no class 'pink', only Pea Green, blue, red"):
        read(content, classes=["pink"])


def test_points_outside_are_reported(read, caplog):
    assert len(read("line,sample\n70,10\n100,3\n-1,3")) == 1
    assert "2 of 3 points lie outside the scene: row 3, row 4." in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sample,line\n70,10\n5,30", "axes look swapped"),
        (table("lat,lon,class", LON, LAT), "axes look swapped"),
        (table("northing,easting,class", EAST, NORTH), "axes look swapped"),
        ("x,y\n11.2713,48.0812\n11.2719,48.0815", "every point lies outside"),
        ("line,sample\n1,2\n3,four", "row 3: 'four' under sample is not a number"),
        ("line,sample\nabout 3,about 4\n1,2", "row 2: 'about 4' under sample is not a number"),
        ("lat,lon\n30.7,89.1-", "not an angle"),
        ("line,sample\n1,nan", "not a number"),
        ("line;sample\n1.234;2", "decimals or thousands"),
        ("line,sample\n1,5,2,5", "row 2 has more cells"),
        ("line,sample,class\n1,2,a\n3,4,", "row 3 has no class"),
        ("line,sample,error\n1,2,-1", "below zero"),
        ("line,line,sample\n1,2,3", "could be the line"),
        ("1,2\n3,4", "found no header"),
        ("line,sample\n", "no points"),
        ("", "found no header"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(InputError, match=rf"p\.csv: .*{message}"):
        read(content)


def test_a_units_row_gives_the_errors_unit(read):
    (point,) = read("line,sample,error\n,,cm\n70,10,800")
    assert point.error_px == pytest.approx(4, rel=0.01)


def test_position_errors(read):
    assert read("line,sample,error\n5,5,6")[0].error_px == 6
    assert read("line,sample\n5,5", error=4)[0].error_px == 4
    for content in ("line,sample,error_m\n5,5,6", "easting,northing,accuracy\n300021,3399859,6"):
        assert read(content)[0].error_px == pytest.approx(3, rel=0.01)
    rounded = read(f"lon,lat\n{LON[0]:.4f},{LAT[0]:.4f}")[0]
    assert rounded.error_px == pytest.approx(2.8, abs=0.1)


def test_several_scenes(read):
    scenes = SCENE, Scene(Path("day 2/flight.hdr"), SCENE.cube), Scene(Path("b.tif"), SCENE.cube)
    found = read("line,sample,file\n1,1,B\n2,2,C:\\day 2\\Flight.img", scenes=scenes)
    assert {point.line: point.scene for point in found} == {1: "b.tif", 2: "day 2/flight.hdr"}
    assert brief(read(table("lon,lat,class", LON, LAT), scenes=scenes)) == WANTED
    with pytest.raises(InputError, match="`scene` column"):
        read("line,sample\n1,1", scenes=scenes)
    with pytest.raises(InputError, match="has no map"):
        read(table("lon,lat,class", LON, LAT), scenes=scenes[1:])


def test_geojson_and_kml(read, tmp_path):
    corners = [300005, 300015, 300015, 300005], [3399995, 3399995, 3399991, 3399991]
    ring = np.transpose(transform("EPSG:32616", "EPSG:4326", *corners)).tolist()
    shapes = [("Point", [LON[0], LAT[0], 12.0]), ("Polygon", [ring]), ("LineString", ring)]
    features = [
        {"geometry": {"type": kind, "coordinates": at}, "properties": {"Class": "tarp"}}
        for kind, at in shapes
    ]
    outline = " ".join(f"{x},{y},0" for x, y in ring)
    kml = (
        '<kml xmlns="http://www.opengis.net/kml/2.2"><Folder><name>tarp</name>'
        f"<Placemark><Point><coordinates>{LON[0]}, {LAT[0]}</coordinates></Point></Placemark>"
        f"<Placemark><Polygon><outerBoundaryIs><LinearRing><coordinates>{outline}</coordinates>"
        "</LinearRing></outerBoundaryIs></Polygon></Placemark></Folder></kml>"
    )
    with zipfile.ZipFile(tmp_path / "p.kmz", "w") as archive:
        archive.writestr("doc.kml", kml)
    for found in (
        read(json.dumps({"type": "FeatureCollection", "features": features}), "p.geojson"),
        read(kml, "p.kml", columns={"class": "folder"}),
        read_points(tmp_path / "p.kmz", [SCENE], columns={"class": "folder"}),
    ):
        assert brief(found) == [(70, 10, "tarp"), (2, 2, "tarp")]
        np.testing.assert_array_equal(found[1].region, np.ones((3, 6)))
    for name in ("p.geojson", "p.kml", "p.kmz"):
        with pytest.raises(InputError, match="not valid"):
            read("[1, 2", name)


def write_layer(path, xs, ys, crs="EPSG:32616", layer="cloths", **fields):
    shapes = shapely.to_wkb(shapely.points(xs, ys))
    columns = [np.array(values, object) for values in fields.values()]
    options = {"layer": layer, "crs": crs, "geometry_type": "Point"}
    pyogrio.raw.write(path, shapes, columns, list(fields), **options)


@pytest.mark.parametrize("name", ["p.shp", "p.gpkg"])
@pytest.mark.parametrize("crs", ["EPSG:32616", "EPSG:4326", "EPSG:3857", "EPSG:2254"])
def test_gis_files_in_any_coordinate_system(tmp_path, name, crs):
    (folder := tmp_path / "plain").mkdir()
    places = transform("EPSG:32616", crs, EAST, NORTH)
    write_layer(folder / name, *places, crs, Material=["Pea Green", "brown"], note=["a", None])
    folder = folder.rename(tmp_path / "day 1!")
    assert brief(read_points(folder / name, [SCENE])) == WANTED


def test_a_shapefile_with_no_prj_file_is_on_the_scenes_map(tmp_path):
    write_layer(tmp_path / "p.shp", EAST, NORTH, label=["Pea Green", "brown"])
    (tmp_path / "p.prj").unlink()
    assert brief(read_points(tmp_path / "p.shp", [SCENE])) == WANTED
    (tmp_path / "p.shx").unlink()
    with pytest.raises(InputError, match=r"not a whole shapefile .*p\.shx"):
        read_points(tmp_path / "p.shp", [SCENE])


def test_a_geopackages_layers_and_polygons(tmp_path):
    path, columns = tmp_path / "p.gpkg", {"class": "layer"}
    write_layer(path, EAST[:1], NORTH[:1], layer="Pea Green")
    square = shapely.to_wkb([shapely.box(300005, 3399991, 300015, 3399995)])
    pyogrio.raw.write(path, square, [], [], layer="tarp", crs="EPSG:32616", geometry_type="Polygon")
    found = read_points(path, [SCENE], columns=columns)
    assert brief(found) == [WANTED[0], (2, 2, "tarp")]
    np.testing.assert_array_equal(found[1].region, np.ones((3, 6)))
    write_layer(path, LON, LAT, "EPSG:4326", "others")
    with pytest.raises(InputError, match="different coordinate systems"):
        read_points(path, [SCENE], columns=columns)


def test_gpx_gives_its_waypoints_and_not_its_track(read):
    marks = "".join(
        f'<wpt lat="{lat}" lon="{lon}"><name>{name}</name></wpt>'
        for lon, lat, (*_, name) in zip(LON, LAT, WANTED, strict=True)
    )
    track = f'<trk><trkseg><trkpt lat="{LAT[0]}" lon="{LON[0]}"/></trkseg></trk>'
    gpx = f'<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">{marks}{track}</gpx>'
    assert brief(read(gpx, "p.gpx", columns={"class": "name"})) == WANTED
    assert {point.label for point in read(gpx, "P.GPX")} == {"target"}
    for name in ("p.gpx", "p.gpkg", "p.shp"):
        with pytest.raises(InputError, match="not a whole"):
            read("[1, 2", name)


def test_masks(tmp_path):
    mask = np.zeros((100, 40), "u1")
    mask[10:20, 5:9], mask[12, 6], mask[99, 39] = 1, 0, 2
    Image.fromarray(mask).save(tmp_path / "m.png")
    savemat(tmp_path / "m.mat", {"data": SCENE.cube, "map": mask})
    np.save(tmp_path / "m.npy", np.dstack([mask == 1, mask == 2]))
    with envi_writer(tmp_path / "m.hdr", "bil", GRID.envi_fields) as append:
        append(mask[..., None])
    for name in ("m.png", "m.mat", "m.npy", "m.hdr", "m.img"):
        painted = np.zeros((110, 50), "u1")
        for point in read_points(tmp_path / name, [SCENE]):
            lines, samples = np.nonzero(point.region)
            painted[lines + point.line, samples + point.sample] = point.label[-1]
        np.testing.assert_array_equal(painted[:100, :40], mask)
    elsewhere = grid_of_header({"map info": "UTM, 1, 1, 4e5, 3e6, 2, 2, 16, North, WGS-84"})
    with pytest.raises(InputError, match="fits no scene"):
        read_points(tmp_path / "m.hdr", [Scene(Path("b"), SCENE.cube, grid=elsewhere)])
    np.save(tmp_path / "m.npy", mask.T)
    with pytest.raises(InputError, match="40 x 100 and fits no scene"):
        read_points(tmp_path / "m.npy", [SCENE])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", ["bâche vérte", "Grün", "é"])
def test_a_class_name_reads_the_same_in_every_encoding(tmp_path, encoding, name):
    (tmp_path / "p.csv").write_text(f"line,sample,class\n1,2,{name}\n", encoding)
    assert [point.label for point in read_points(tmp_path / "p.csv", [SCENE])] == [name]
