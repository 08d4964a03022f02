import numpy as np
import pytest

from hyperswath_bench.accuracy import aster


def test_the_simulation_follows_its_protocol():
    library = aster.Library(np.eye(4)[0], np.eye(4)[1:])
    cube, mask = aster.simulate(library, 0.2, np.random.default_rng(0), shuffle=True)
    per_bag = mask.reshape(50, 5, 20, 5).sum((1, 3))
    assert ((per_bag > 0).sum(), per_bag.max()) == (300, 4)
    assert cube[mask, 0].mean() == pytest.approx(0.2, abs=0.015)
    assert 10 * np.log10((cube**2).mean() / cube[~mask, 0].var()) == pytest.approx(30, abs=0.2)
