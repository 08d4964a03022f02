"""What `hyperswath info` shows of a spectrum file."""

from collections.abc import Sequence

import numpy as np

from hyperswath_core.sensor.bands import Bands, describe_wavelengths
from hyperswath_core.spectra.spectrum import Spectrum
from hyperswath_core.table import Table

QUANTITIES = {"reflectance": "reflectance", "other": "radiance or counts", "unknown": "not stated"}


def describe_spectra(spectra: Sequence[Spectrum]) -> Table:
    """Return a table with a row for each entry."""
    entries, classes = len(spectra), len({spectrum.label for spectrum in spectra})
    title = (
        f"{entries:,} {'spectrum' if entries == 1 else 'spectra'} in "
        f"{classes:,} {'class' if classes == 1 else 'classes'}"
    )
    return Table(title, [_describe_entry(spectrum) for spectrum in spectra])


def _describe_entry(spectrum: Spectrum) -> dict[str, object]:
    values = spectrum.values[np.isfinite(spectrum.values)]
    missing = len(spectrum.values) - len(values)
    return {
        "entry": spectrum.name,
        "class": spectrum.label,
        "bands": f"{len(spectrum.values)}" + f" ({missing} with no data)" * bool(missing),
        "wavelengths": describe_wavelengths(Bands(spectrum.wavelength_nm)),
        "quantity": QUANTITIES[spectrum.quantity],
        "values": f"{values.min():.4g} to {values.max():.4g}",
    }
