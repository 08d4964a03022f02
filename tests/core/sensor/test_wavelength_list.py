"""Band centres in the forms that people have them."""

import pytest

from hyperswath_core.errors import InputError
from hyperswath_core.sensor.wavelength_list import read_wavelengths

NM = [400.5, 550.25, 700, 950.75, 1200.5, 2100.25]


def rows(form, values=NM):
    return "".join(form.format(k=k, nm=x, um=x / 1000) + "\n" for k, x in enumerate(values, 1))


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "w.txt").write_text(text, encoding)
        return read_wavelengths(tmp_path / "w.txt", len(NM)).tolist()

    return read


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        rows("{nm} nm"),
        "wavelength = {400.5, 550.25, 700,\n950.75, 1200.5, 2100.25}",
        "Camera 2, calibrated 01.02.2024\nµm\n" + rows("{um:.5f}").replace(".", ","),
        "band,wavelength,fwhm\n-,nm,nm\n" + rows("{k},{nm},5.{k}"),
        "Kanal;Mitte\n" + rows("{k};{nm}").replace(".", ","),
        rows("{k};{nm:,.2f}").replace(",", "\u00a0").replace(".", ","),
        rows("{k};{nm:.2f};5.5").replace(".", ","),
        rows("{k:8.3f} {um:.5e} 0.00{k}"),
        rows("5.{k}\t{nm}\t{k}"),
        rows("Band {k}: {nm}"),
        rows('"{nm:,.2f}"'),
    ],
)
def test_forms_of_a_list(read, text, encoding):
    assert read(text, encoding) == pytest.approx(NM)


def test_a_bands_number_and_its_centre_are_not_one_decimal(read):
    whole = [400, 550, 700, 950, 1200, 2100]
    assert read(rows("{k},{nm}", whole)) == whole


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (rows("{nm}", NM[1:]), "each of the scene's 6 bands; its 5 numbers"),
        ("#DIV/0!\n" + rows("{nm}", NM[1:]), "each of the scene's 6 bands"),
        (rows("{k}"), "each of the scene's 6 bands"),
        (rows("{k},{nm}", NM[:3]), "each of the scene's 6 bands"),
        (rows("{nm},{nm}1"), "Several columns"),
        ("", "its 0 numbers"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
