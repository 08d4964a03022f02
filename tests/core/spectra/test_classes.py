"""Grouping a library's entries into classes, and choosing among them."""

import pytest

from hyperswath_core.errors import InputError
from hyperswath_core.spectra.library import read_spectra

LIBRARY = ["Red_Jacket 1", "red jacket 2", "red jacket lining", "grass (dry)", "wet grass", "glass"]


@pytest.fixture
def labels(tmp_path):
    def labels(names, classes=()):
        rows = [f"{nm}{',0.5' * len(names)}" for nm in (400, 500)]
        (tmp_path / "a.csv").write_text("\n".join([",".join(["nm", *names]), *rows]))
        return [spectrum.label for spectrum in read_spectra([tmp_path / "a.csv"], classes)]

    return labels


def test_measurements_of_one_material_share_a_class(labels):
    names = ["jacket_001", "jacket_002", "Jacket 2", "jacket", "jacket.1", "jacket (3)", "jacket4"]
    assert labels(names) == ["jacket"] * 7
    assert labels(["tent00001.asd", "B52_1", "B52_2"]) == ["tent", "B52", "B52"]


def test_a_number_that_is_part_of_the_name_stays(labels):
    names = ["RAL 3020", "RAL 5010", "F16", "1", "2", "grey 0.25", "grey 0.5"]
    assert labels(names) == names


def test_several_files_make_one_class(tmp_path):
    paths = [tmp_path / f"jacket_{k}.txt" for k in (1, 2)]
    for path in paths:
        path.write_text("400 0.2\n800 0.3\n")
    assert [x.label for x in read_spectra([*paths, paths[0]])] == ["jacket", "jacket"]


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (["RED JACKET"], ["Red_Jacket"] * 2),
        (["red jacket 2"], ["red jacket 2"]),
        (["glass", "grass", "Grass"], ["glass", "grass", "grass"]),
        (["jacket"], ["jacket"] * 3),
    ],
)
def test_classes_pick_entries(labels, classes, expected):
    assert labels(LIBRARY, classes) == expected


@pytest.mark.parametrize(
    ("classes", "message"),
    [(["jackte"], "nearest .*Red_Jacket"), ([""], "No spectrum"), (["wet", "grass"], "both")],
)
def test_an_unclear_choice_is_refused(labels, classes, message):
    with pytest.raises(InputError, match=message):
        labels(LIBRARY, classes)


def test_a_large_library_needs_a_choice(labels):
    names = [f"paint {letter}" for letter in "abcdefghijklmnopq"]
    assert len(labels(names[:16])) == 16
    with pytest.raises(InputError, match=r"17 materials.*--class NAME"):
        labels(names)
