import shutil
from dataclasses import replace

import numpy as np
import pytest

from hyperswath_runtime.archive.scene_scorer import strips_of
from support.archives import REFERENCES
from support.commands import hyperswath


@pytest.fixture(scope="package")
def campaign(flight, model_path, tmp_path_factory):
    """A folder with `model.hsw`, the references, and three scenes under `scenes`.

    In the long one a target runs down sample 40 from end to end, and another crosses the first
    border between strips only at a corner.
    """
    root = tmp_path_factory.mktemp("campaign")
    (root / "scenes" / "day2").mkdir(parents=True)
    shutil.copy(model_path, root)
    counts, (line, sample, _) = np.tile(flight.counts, (110, 1, 1)), flight.targets[0]
    span = flight.white - flight.dark
    painted = (flight.counts[line, sample] - flight.dark[sample]) / span[
        sample
    ] * span + flight.dark
    border = strips_of(counts.shape, quick=True)[0].stop
    counts[:, 40], counts[border - 1, 10], counts[border, 11] = painted[[40, 10, 11]]
    replace(flight, counts=counts).write(root / "scenes" / "long.hdr")
    flight.write(root / "scenes" / "day2" / "short.hdr")
    np.save(root / "scenes" / "=unmapped.npy", flight.counts[::-1])
    for name in ("dark.hdr", "dark.img", "white.hdr", "white.img"):
        shutil.copy(root / "scenes" / name, root)
    return root


@pytest.fixture(scope="package")
def alone(campaign):
    """Gives the folder of a command's results on one thread, run once."""
    folders = {}

    def results(*words):
        if words not in folders:
            folders[words] = campaign / f"alone-{len(folders)}"
            hyperswath(*words, *REFERENCES, "-o", folders[words], "--threads", 1, cwd=campaign)
        return folders[words]

    return results
