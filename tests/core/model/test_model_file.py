import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperswath import HyperswathError
from hyperswath_core.model.model_file import load_model, save_model


def rewritten(source, target, name, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return target


def test_loading_and_saving_gives_the_same_file(model, model_path, tmp_path):
    save_model(model, tmp_path / "again.hsw")
    assert (tmp_path / "again.hsw").read_bytes() == model_path.read_bytes()


@given(at=st.floats(0, 1, exclude_max=True), cut=st.booleans())
def test_damage_is_noticed_unless_it_changes_nothing(model, model_path, at, cut):
    data = bytearray(model_path.read_bytes())
    data[int(at * len(data))] ^= 0x55
    (path := model_path.with_name("damaged.hsw")).write_bytes(
        data[: int(at * len(data))] if cut else data
    )
    try:
        outcome = load_model(path).id
    except HyperswathError as error:
        outcome = str(error)
    assert outcome == model.id or "is damaged" in outcome


def test_a_changed_member_fails_its_checksum(model_path, tmp_path):
    path = rewritten(model_path, tmp_path / "m", "student/bias3.npy", lambda data: data[:-1] + b"A")
    with pytest.raises(HyperswathError, match="checksum of student/bias3"):
        load_model(path)


def test_a_newer_format_says_to_upgrade(model_path, tmp_path):
    def newer(text):
        return json.dumps(json.loads(text) | {"version": 99})

    with pytest.raises(HyperswathError, match=r"format 99.*Upgrade"):
        load_model(rewritten(model_path, tmp_path / "m", "manifest.json", newer))


def test_a_failed_save_leaves_the_old_file(model, tmp_path, monkeypatch):
    (path := tmp_path / "m.hsw").write_text("old")
    monkeypatch.setattr(zipfile.ZipFile, "writestr", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        save_model(model, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_layers_that_do_not_fit_never_reach_a_kernel(model):
    for change in ({"used": model.student.used + 1}, {"weight2": np.ones((3, 3), "f4")}):
        with pytest.raises(ValueError, match="do not fit"):
            replace(model.student, **change)
