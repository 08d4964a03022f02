"""Which files a folder stands for."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperswath_core.errors import InputError
from hyperswath_runtime.archive.scene_scorer import MOST_PIXELS, strips_of
from hyperswath_runtime.archive.scene_search import find_scenes


def found(root, files, paths=("in",), serving=()):
    for name in files.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    paths, serving = ([root / name for name in names] for names in (paths, serving))
    scenes = find_scenes(paths, root / "in/out", lambda _: serving)
    return {name: str(path.relative_to(root)) for name, path in scenes.items()}


@pytest.mark.parametrize(
    ("files", "scenes"),
    [
        ("a.hdr a.img b.HDR B.raw c.dat.hdr c.dat d.hdr d.img.gz", "a.hdr b.HDR c.dat.hdr d.hdr"),
        (
            "a.TIF b.tif b.hdr c.mat d.npy notes.txt a.png ._a.hdr .git/x.npy",
            "a.TIF b.hdr c.mat d.npy",
        ),
        ("a.hdr a.img headless.bil", "a.hdr headless.bil"),
        ("1/capture/x.hdr 1/capture/DARKREF_x.hdr 1/capture/WHITEREF_x.hdr", "1/capture/x.hdr"),
        ("s/raw.hdr s/dark.hdr s/white.hdr s/scores.hdr out/x.npy", "s/raw.hdr"),
        ("raw.hdr white-from-line-16.hdr scores-from-line-3.hdr Dark_Ref.hdr", "raw.hdr"),
        ("ang_rdn_v2_img.hdr ang_rdn_v2_loc.hdr ang_rdn_v2_obs_ort.hdr", "ang_rdn_v2_img.hdr"),
        (
            "darkwood.hdr white_sands.hdr field_obs.hdr",
            "darkwood.hdr field_obs.hdr white_sands.hdr",
        ),
    ],
)
def test_a_folder_stands_for_its_scenes(tmp_path, files, scenes):
    names = found(tmp_path, " ".join(f"in/{name}" for name in files.split()))
    assert names == {str(Path(name).with_suffix("")): f"in/{name}" for name in scenes.split()}


def test_a_file_that_an_option_names_is_no_scene(tmp_path):
    assert list(
        found(tmp_path, "in/a.hdr in/panel.hdr in/panel.img", serving=["in/panel.img"])
    ) == ["a"]


def test_a_scene_that_is_given_twice_counts_once(tmp_path):
    paths = ["in/a.hdr", "in/a.rfl", "in/day", "in", "in/day/../a.hdr"]
    assert list(found(tmp_path, "in/a.hdr in/a.rfl in/day/b.npy", paths)) == ["a", "b"]


def test_a_tiff_beside_an_envi_scene_of_its_name_is_a_scene_too(tmp_path):
    assert list(found(tmp_path, "in/x.hdr in/x.img in/x.tif")) == ["x.hdr", "x.tif"]


def test_a_linked_folder_counts_once(tmp_path):
    found(tmp_path, "in/a.npy other/b.npy")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    (tmp_path / "in/more").symlink_to(tmp_path / "other")
    assert list(found(tmp_path, "")) == ["a", "more/b"]


def test_names_grow_only_as_far_as_they_must(tmp_path):
    assert list(found(tmp_path, "p/a.hdr q/a.hdr", ["p", "q"])) == ["p/a", "q/a"]
    assert list(found(tmp_path, "", ["p/a.hdr", "q/a.hdr"])) == ["p/a", "q/a"]
    assert list(found(tmp_path, "", ["x.mat:one", "x.mat:two"])) == ["x.mat_one", "x.mat_two"]
    assert list(found(tmp_path, "p/a.npy", ["p"])) == ["a.hdr", "a.npy"]
    assert list(found(tmp_path, "p/b.npy", ["p"])) == ["a.hdr", "a.npy", "b"]
    assert list(found(tmp_path, "", ["p/a.hdr", "q/a.hdr", "p/b.npy"])) == ["p/a", "q/a", "p/b"]
    with pytest.raises(InputError, match=r"p/a\.hdr and .*r/p/a\.hdr have the same name"):
        found(tmp_path, "", ["p/a.hdr", "r/p/a.hdr"])
    with pytest.raises(InputError, match="no ENVI"):
        found(tmp_path, "in/notes.txt")


@given(st.integers(1, 10**5), st.integers(1, 10**5), st.booleans())
def test_strips_cover_a_scene_in_bounded_pieces(lines, samples, quick):
    strips = strips_of((lines, samples, 3), quick)
    assert [0, *(strip.stop for strip in strips)] == [*(strip.start for strip in strips), lines]
    assert all(0 < (strip.stop - strip.start) * samples <= MOST_PIXELS for strip in strips)
