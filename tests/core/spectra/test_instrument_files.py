"""The formats of spectrometers and spectral libraries, and `hyperswath info` on them."""

import struct

import numpy as np
import pytest

from hyperswath_core.errors import InputError
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.spectra.library import read_spectra
from support.commands import SHARED, hyperswath, needs_shared

FILES = SHARED / "data/spectra/files"
ECOSTRESS = (
    "Name: Red nylon\nX Units: Wavelength (micrometers)\nY Units: Reflectance (percent)\n"
    "Number of X Values: 3\n\n 0.6\t12.5\n 0.5\t50.0\n 0.4\t25.0\n"
)
SED = "Measurement: {}\nData:\nWvl\tRad. (Ref.)\tRad. (Target)\n400\t8\t2\n500\t8\t4\n600\t8\t1\n"


def asd_bytes(version=b"as7", kind=1, reference=(8, 8, 8)):
    header = bytearray(version.ljust(484, b"\0"))
    header[186], header[199], header[204] = kind, 2, 3
    header[191:199] = struct.pack("<ff", 400, 100)
    if version == b"ASD":
        return header + struct.pack("<3d", 0.25, 0.5, 0.125)
    between = struct.pack("<h2dh", -any(reference), 0, 0, 5) + b"panel"
    return header + struct.pack("<3d", 2, 4, 1) + between + struct.pack("<3d", *reference)


def write_library(folder, extra=""):
    np.array([[2500, 5000, 1250], [100, -1, 300]], ">i2").tofile(folder / "a.sli")
    (folder / "a.hdr").write_text(
        "ENVI\nsamples = 3\nlines = 2\nbands = 1\nfile type = ENVI Spectral Library\n"
        "data type = 2\nbyte order = 1\nwavelength = {0.4, 0.5, 0.6}\ndata ignore value = -1\n"
        f"reflectance scale factor = 10000\nspectra names = {{jacket 1,\n jacket 2}}\n{extra}\n"
    )


@pytest.mark.parametrize(
    ("name", "content", "label"),
    [
        ("jacket00001.asd", asd_bytes(), "jacket"),
        ("jacket.asd", asd_bytes(kind=0), "jacket"),
        ("jacket.001", asd_bytes(b"ASD"), "jacket"),
        ("a.spectrum.txt", ECOSTRESS.encode(), "Red nylon"),
        ("jacket.SED", SED.format("REFLECTANCE").encode(), "jacket"),
    ],
    ids=["asd", "raw-asd", "first-asd", "ecostress", "sed"],
)
def test_each_format_gives_reflectance(tmp_path, name, content, label):
    (tmp_path / name).write_bytes(content)
    (spectrum,) = read_spectra([tmp_path / name])
    assert (spectrum.label, spectrum.quantity) == (label, "reflectance")
    assert spectrum.values == pytest.approx([0.25, 0.5, 0.125])
    assert spectrum.wavelength_nm == pytest.approx([400, 500, 600])


def test_without_a_reference_there_is_no_reflectance(tmp_path):
    (tmp_path / "a.asd").write_bytes(asd_bytes(kind=0, reference=(0, 0, 0)))
    (tmp_path / "a.sed").write_text(SED.format("DIRECT_ENERGY"))
    for spectrum in read_spectra([tmp_path / "a.asd", tmp_path / "a.sed"]):
        assert (spectrum.quantity, spectrum.values.tolist()) == ("other", [2, 4, 1])


@pytest.mark.parametrize("mark", ".,")
def test_overlapping_detectors_meet_in_the_middle(tmp_path, mark):
    rows = [f"{nm}.0  9.0  1.0  20.0" for nm in range(900, 1001, 10)]
    rows += [f"{nm}.0  9.0  1.0  30.0" for nm in range(965, 1100, 10)]
    text = "\n".join(["/*** Spectra Vista SIG Data ***/", "data= ", *rows])
    (tmp_path / "a.sig").write_text(text.replace(".", mark))
    (spectrum,) = read_spectra([tmp_path / "a.sig"])
    assert (np.diff(spectrum.wavelength_nm) > 0).all()
    assert spectrum.values == pytest.approx(np.where(spectrum.wavelength_nm < 982, 0.2, 0.3))


@pytest.mark.parametrize("name", ["a.sli", "a.hdr"])
def test_an_envi_library(tmp_path, name):
    write_library(tmp_path, "bbl = {1, 1, 0}")
    spectra = read_spectra([tmp_path / name])
    assert {(x.label, x.quantity) for x in spectra} == {("jacket", "reflectance")}
    expected = [[0.25, 0.5, np.nan], [0.01, np.nan, np.nan]]
    np.testing.assert_allclose([x.values for x in spectra], expected)


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        ("lines = 3", "calls for 18 bytes"),
        ("lines = 999999999", "too many"),
        ("bands = 5", "an image"),
        ("spectra names = {a, b, c}", "3 names for 2"),
        ("wavelength = {1, 2}", "2 values for 3"),
    ],
)
def test_a_wrong_envi_header_is_refused(tmp_path, field, cause):
    write_library(tmp_path, field)
    with pytest.raises(InputError, match=cause):
        read_spectra([tmp_path / "a.sli"])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.asd", asd_bytes()[:100], "cut short"),
        ("a.asd", asd_bytes()[:-1], "cut short"),
        ("a.asd", asd_bytes(kind=2, reference=(0, 0, 0)), "no white reference"),
        ("a.sli", b"\0" * 8, "a.hdr, is not beside it"),
        ("a.txt", ECOSTRESS.replace(": 3", ": 30").encode(), "cut short"),
        ("a.txt", ECOSTRESS.replace("Reflectance", "Transmittance").encode(), "Transmittance"),
    ],
    ids=range(6),
)
def test_an_unusable_file_is_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_spectra([tmp_path / name])


def test_info_lists_a_library(tmp_path):
    write_library(tmp_path)
    printed = " ".join(hyperswath("info", tmp_path / "a.hdr").split())
    assert "2 spectra in 1 class" in printed
    assert "jacket 1 jacket 3 400.0 to 600.0 nm reflectance 0.125 to 0.5" in printed


@needs_shared
@pytest.mark.parametrize(
    ("name", "first_nm", "first_value"),
    [
        ("1456045_00115.sed", 344.6, 0.11215),
        ("BNL13001_000.sig", 338.2, 0.0856),
        ("b.spectrum.txt", 350, 0.01471),
        ("ribb00001.asd", 350, 0.98379369),
    ],
)
def test_real_files(name, first_nm, first_value):
    (spectrum,) = read_spectra([FILES / name])
    assert spectrum.quantity == "reflectance"
    assert (spectrum.wavelength_nm[0], spectrum.values[0]) == pytest.approx((first_nm, first_value))
    camera = Bands(np.arange(400.0, 2400, 5))
    assert np.isfinite(spectrum.for_bands(camera, 400, np.arange(180))).all()


@needs_shared
def test_a_real_asd_file_equals_its_text_export():
    binary, text = read_spectra([FILES / "ribb00001.asd", FILES / "ribb00001.asd.txt"])
    valid = np.isfinite(binary.values)
    assert valid.mean() > 0.95
    assert binary.values[valid] == pytest.approx(text.values[valid])
    assert binary.label == text.label


@needs_shared
def test_a_real_library_and_its_gaps():
    spectra = read_spectra([FILES / "library_berlin.sli"], ["Bitumen", "tree"])
    assert [x.label for x in spectra] == ["bitumen"] * 5 + ["tree"] * 13
    camera = Bands(np.array([400.0, 550, 905, 1400, 1600, 1900, 2200]), np.full(7, 10.0))
    values = spectra[0].for_bands(camera, 7, np.arange(7))
    assert np.isnan(values).tolist() == [True, False, False, True, False, True, False]
    assert 0.05 < np.nanmean(values) < 0.15
