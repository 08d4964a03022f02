import re
import subprocess
import sys

import numpy as np

from support.commands import ROOT

PAGE = ROOT / "docs/camera.md"


def test_the_example_prints_each_detection_with_its_place(run, flight, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    np.save(folder / "counts.npy", flight.counts)
    runtime = run("--lossless", source=f"ipc://{folder}/lines", output=f"ipc://{folder}/results")
    (example,) = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    printed = subprocess.check_output(
        [sys.executable, "-c", example], cwd=folder, text=True, timeout=60
    )
    rows = [row.rsplit(maxsplit=2) for row in printed.splitlines()]
    assert f"120 lines scored, 0 dropped, {len(rows)} detections" in runtime.stop()
    assert {name for name, *_ in rows} == set(model.classes)
    assert np.allclose(np.array([place for _, *place in rows], float), (48, 11), 0, 1e-3)
