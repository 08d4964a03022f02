"""Where a sample looks, for a level camera over flat ground."""

import math

from hyperswath_runtime.stream.wire import Fix

EQUATOR_M, ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3  # WGS 84


def ground_position(fix: Fix, sample: int, samples: int, fov_deg: float) -> tuple[float, float]:
    """Longitude and latitude. With a positive field of view, sample 0 is left of the track."""
    right_m = fix.height_m * math.tan(math.radians(fov_deg) / 2) * ((2 * sample + 1) / samples - 1)
    heading, latitude = math.radians(fix.heading_deg), math.radians(fix.latitude)
    flattening = 1 - ECCENTRICITY_SQUARED * math.sin(latitude) ** 2
    east_radius = EQUATOR_M / math.sqrt(flattening) * math.cos(latitude)
    north_radius = EQUATOR_M * (1 - ECCENTRICITY_SQUARED) / flattening**1.5
    longitude = fix.longitude + math.degrees(right_m * math.cos(heading) / east_radius)
    north = math.degrees(-right_m * math.sin(heading) / north_radius)
    return (longitude + 180) % 360 - 180, min(max(fix.latitude + north, -90), 90)
