"""The size of STIM's windows."""

from numbers import Integral

from hyperswath_core.errors import InputError

RADIUS, LARGEST_RADIUS = 3, 5
RING_WIDTH = 4  # pixels; the guarded energy compares a pixel with this ring around its window


def check_radius(radius: object) -> None:
    if not isinstance(radius, Integral) or not 1 <= int(radius) <= LARGEST_RADIUS:
        raise InputError(
            f"The radius must be a whole number from 1 to {LARGEST_RADIUS}, not {radius}."
        )


def reach_of(radius: int, guarded: bool) -> int:
    """Return how many pixels to each side of a pixel its descriptors depend on."""
    return int(radius) + RING_WIDTH * guarded
