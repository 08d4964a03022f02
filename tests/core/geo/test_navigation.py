import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio.warp import transform

from hyperswath_core.geo.navigation import ground_positions


@given(st.floats(-75, 75), st.floats(-180, 180), st.floats(0, 360), st.integers(0, 999))
def test_against_proj(latitude, longitude, heading, sample):
    fixes = np.array([[latitude, longitude, 300, heading]])
    (lon,), (lat,) = ground_positions(fixes, np.array([sample]), 1000, 90)
    local = f"+proj=aeqd +lat_0={latitude:.12f} +lon_0={longitude:.12f} +datum=WGS84"
    right, turn = 0.6 * (sample - 499.5), np.radians(heading + 90)
    east_north = np.ravel(transform("EPSG:4326", local, [lon], [lat]))
    assert east_north == pytest.approx([right * np.sin(turn), right * np.cos(turn)], abs=0.05)
