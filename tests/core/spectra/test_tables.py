"""Spectra in CSV files, as people and spreadsheets save them."""

import numpy as np
import pytest

from hyperswath_core.errors import InputError
from hyperswath_core.spectra.library import read_spectra

CLEAN = "wavelength,jacket\n400,0.25\n500,0.5\n600,0.125\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "tent.csv").write_text(text, encoding, newline="")
        return read_spectra([tmp_path / "tent.csv"])

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", "|", "  ", ", ")),
        *(CLEAN.replace(",", delimiter).replace(".", ",") for delimiter in ";\t "),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",,\n", "\n,\n")),
        *(top + CLEAN for top in ("\ufeff", "# ", "Field day, 2024\n\n", "2024\n", "sep=,\n")),
        CLEAN + "Measured at noon\n",
        CLEAN.replace("jacket\n", "jacket\n# dry, clean\n"),
        'WAVELENGTH,jacket\n400,"0,25"\n500,"0,5"\n600,"0,125"\n',
        "Wavelength (\u00b5m),jacket (%)\n0.6,12.5\n0.5,50\n0.4,25\n",
        "wavelength,jacket\nnm,%\n400,25\n500,50\n600,12.5\n",
        "wavelength,jacket\n400,25%\n500,50%\n600,12.5%\n",
        "wl,jacket_reflectance\n400,25\n500,50\n600,12.5\n",
        "wl,jacket reflectance x10000\n400,2500\n500,5000\n600,1250\n",
        "Wavelength (nm) jacket\n400 0.25\n500 0.5\n600 0.125\n",
        ",band,nm,fwhm,jacket,jacket_std\n0,1,400,9,.25,.1\n1,2,500,9,.5,.1\n2,3,600,9,.125,.1\n",
        "jacket,wavelength\n0.25,400\n0.5,500\n0.125,600\n",
        "wavelength,jacket,note\n400,0.25,checked\n500,0.5,\n600,0.125,see page 2\n",
        "band,jacket\n400,0.25\n500,0.5\n600,0.125\n",
        "ENVI ASCII Plot File\nColumn 1: Wavelength\nColumn 2: jacket~~1\n"
        " 400.0  0.25\n 500.0  0.5\n 600.0  0.125\n",
    ],
)
def test_other_spellings_equal_the_clean_file(read, text):
    (spectrum,) = read(text)
    assert spectrum.label == "jacket"
    assert spectrum.values == pytest.approx([0.25, 0.5, 0.125])
    assert spectrum.wavelength_nm == pytest.approx([400, 500, 600])


def test_utf_16(read):
    assert read(CLEAN.replace("jacket", "b\u00e2che"), "utf-16")[0].label == "b\u00e2che"


@pytest.mark.parametrize(
    ("text", "label", "values"),
    [
        ("target\n1200\n45\n3000\n", "target", [1200, 45, 3000]),
        ("red jacket\n0,25\n0,5\n1\n", "red jacket", [0.25, 0.5, 1]),
        ("jacket\n1200,5\n45,25\n3000\n", "jacket", [1200.5, 45.25, 3000]),
        ("# jacket\n2.5e-01\nnan\n-1.23e34\n", "jacket", [0.25, np.nan, np.nan]),
        ("12\n45\n30\n", "tent", [12, 45, 30]),
        ("reflectance\n12\n45\n30\n", "tent", [12, 45, 30]),
        ("band,100% cotton\nBand 1,12\nBand 2,45\nBand 3,30\n", "100% cotton", [12, 45, 30]),
    ],
)
def test_a_row_for_each_band_is_not_rescaled(read, text, label, values):
    (spectrum,) = read(text)
    assert (spectrum.label, spectrum.quantity, spectrum.wavelength_nm) == (label, "unknown", None)
    np.testing.assert_allclose(spectrum.values, values)


@pytest.mark.parametrize(
    ("heading", "stored", "quantity", "value"),
    [
        ("reflective vest", 40, "unknown", 40),
        ("Reflectance", 0.4, "reflectance", 0.4),
        ("Reflectance", 40, "reflectance", 0.4),
        ("Reflectance", 4000, "unknown", 4000),
        ("Reflectance (%)", 0.4, "reflectance", 0.004),
        ("jacket (W/m2/sr/nm)", 40, "other", 40),
        ("jacket_counts", 40, "other", 40),
    ],
)
def test_the_heading_gives_the_quantity(read, heading, stored, quantity, value):
    (spectrum,) = read(f"nm,{heading}\n400,{stored}\n500,{stored}\n")
    assert (spectrum.quantity, spectrum.values[0]) == (quantity, pytest.approx(value))


def test_a_dark_entry_is_scaled_like_the_others(read):
    _, tar = read("nm,snow reflectance,tar reflectance\n400,90,1.5\n500,80,1.2\n")
    assert tar.values == pytest.approx([0.015, 0.012])


def test_each_spectrum_may_have_its_own_wavelengths(read):
    jacket, tarp = read("nm,jacket,um,tarp\n400,1,0.45,4\n500,2,0.55,5\n600,3,,\n")
    assert jacket.wavelength_nm.tolist() == [400, 500, 600]
    assert tarp.wavelength_nm == pytest.approx([450, 550])


def test_a_spectrum_in_each_row(read):
    header = ",".join(map(str, range(400, 500, 10)))
    jacket, tarp = read(f"id,name,{header}\n1,jacket{',0.25' * 10}\n2,tarp{',0.5' * 10}\n")
    assert (jacket.label, tarp.label, tarp.wavelength_nm[-1]) == ("jacket", "tarp", 490)
    assert tarp.values.tolist() == [0.5] * 10


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no table of numbers"),
        ("wavelength,jacket\n", "no table of numbers"),
        (CLEAN.replace("0.25", "#DIV/0!"), "row 2: '#DIV/0!' is not a number"),
        (CLEAN.replace("500", "5oo") + "700,1\n", "row 3: '5oo' is not a number"),
        (CLEAN.replace("400", "#REF!"), "row 2: '#REF!' is not a number"),
        (CLEAN.replace("400", "4oo"), "row 2: '4oo' is not a number"),
        (CLEAN.replace(".", ","), "decimal commas"),
        (CLEAN.replace("500", ""), "0.5 has no wavelength"),
        (CLEAN + CLEAN, "wavelengths repeat"),
        (CLEAN.replace("jacket", "Transmittance"), "a camera sees reflectance"),
        ("nm;jacket\n400;1,250\n500;2,500\n", "decimals or thousands"),
        ("nm a b\n400 1 2\n500 2\n", "row 3 does not have as many"),
        ("wavelength\n400\n500\n", "no column of values"),
        ("jacket\n0\n0\n", "zero or missing"),
        ("line,sample\n3,4\n5,6\n", "--points"),
        pytest.param("1\n" * 200_000, "over 100,000 rows", id="too-many-rows"),
        pytest.param(("1," * 20_000 + "\n") * 2, "over 10,000 columns", id="too-many-columns"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(InputError, match=f"tent.csv.*{cause}|{cause}.*tent.csv"):
        read(text)


def test_what_is_no_table_is_refused(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(1 << 30)
    (tmp_path / "book.xlsx").write_bytes(b"PK\3\4\0\0")
    causes = {"huge.csv": "over 32 MB", "book.xlsx": "as CSV", "none.csv": "no file", "": "folder"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_spectra([tmp_path / name])
