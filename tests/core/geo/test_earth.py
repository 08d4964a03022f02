import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio.warp import transform

from hyperswath_core.errors import InputError
from hyperswath_core.geo.earth import WGS84, named_crs, offsets_m, reproject, travel


@pytest.mark.parametrize("bad", [(0.0, 0.0), (np.nan, 30.0), (-89.0, 91.0), (1e300, 1e300)])
def test_a_place_that_cannot_be_projected_spoils_no_other(bad):
    good = -89.1, 30.4
    alone, among = (reproject(WGS84, "EPSG:32616", *np.array(x).T) for x in ([bad], [bad, good]))
    assert np.isnan([alone[0][0], alone[1][0], among[0][0], among[1][0]]).all()
    wanted = np.ravel(transform(WGS84, "EPSG:32616", [good[0]], [good[1]]))
    np.testing.assert_allclose(np.array(among)[:, 1], wanted, atol=1e-6)


@given(st.floats(-180, 180), st.floats(-80, 80), st.floats(0, 360), st.floats(1, 1e5))
def test_offsets_undo_travel_across_the_date_line_too(lon, lat, azimuth, distance):
    (found,) = offsets_m((lon, lat), *travel(lon, lat, azimuth, distance))
    turn = np.radians(azimuth)
    np.testing.assert_allclose(found, distance * np.array([np.sin(turn), np.cos(turn)]), atol=1e-5)


def test_coordinate_systems_by_name():
    names = "epsg:32616", "32616", "urn:ogc:def:crs:EPSG::32616", "urn:ogc:def:crs:OGC:1.3:CRS84"
    assert list(map(named_crs, names)) == ["EPSG:32616"] * 3 + [WGS84]
    with pytest.raises(InputError, match="not a known EPSG code"):
        named_crs("EPSG:999999")
