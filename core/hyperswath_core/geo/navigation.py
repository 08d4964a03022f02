"""The ground position that each sample sees, assuming a level camera over flat ground."""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.geo.earth import travel


def ground_positions(fixes: Array, sample: Array, samples: int, fov_deg: float) -> Array:
    """Return the longitude and latitude that each `sample` sees, as (2, pixels).

    Each row of `fixes` is the camera's latitude, longitude, height above the ground and heading.
    `samples` is the line's width. With a positive field of view, sample 0 is left of the track.
    """
    latitude_deg, longitude_deg, height_m, heading_deg = fixes.T
    right_m = height_m * np.tan(np.radians(fov_deg) / 2) * ((2 * sample + 1) / samples - 1)
    return travel(longitude_deg, latitude_deg, heading_deg + 90, right_m)
