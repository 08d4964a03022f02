import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple
from scipy import ndimage

from hyperswath_runtime.detections.joiner import DetectionJoiner


def by_scipy(scores, thresholds):
    for k, threshold in enumerate(thresholds):
        labels, _ = ndimage.label(scores[..., k] > threshold, np.ones((3, 3)))
        for number, (down, across) in enumerate(ndimage.find_objects(labels), 1):
            own = np.where(labels == number, scores[..., k], -np.inf)
            peak = np.unravel_index(own.argmax(), own.shape)
            bounds = down.start, down.stop - 1, across.start, across.stop - 1
            yield (k, *peak, (labels == number).sum(), own.max(), *bounds, *[None] * 4)


@given(
    shape=st.tuples(st.integers(1, 30), st.integers(1, 30), st.integers(1, 3)),
    share=st.floats(0, 1),
    cuts=st.sets(st.integers(1, 29)),
    lost=st.sets(st.integers(0, 29), max_size=2),
)
def test_any_batch_cuts_give_scipys_objects(shape, share, cuts, lost):
    rng = np.random.default_rng(shape)
    scores = rng.integers(0, 20, shape).astype("f4")  # with ties among the peaks
    scores[rng.random(shape) < 0.05] = np.nan
    thresholds = 20 * share - np.arange(shape[2])
    joiner, found = DetectionJoiner(range(shape[2])), []
    starts = [0, *sorted(cut for cut in cuts if cut < shape[0])]
    for index, (first, batch) in enumerate(zip(starts, np.split(scores, starts[1:]), strict=True)):
        if index in lost:
            batch[:] = np.nan
        else:
            found += joiner.add(first, batch, thresholds)
    found += joiner.close()
    assert sorted(map(astuple, found)) == sorted(by_scipy(scores, thresholds))


def test_an_object_is_given_with_the_first_line_that_lacks_it():
    joiner, line, zero = DetectionJoiner(["a"]), np.ones((1, 4, 1), "f4"), np.zeros(1)
    assert not any(len(joiner.add(number, line, zero)) for number in range(500))
    assert len(joiner.open) == 1
    assert [found.size for found in joiner.add(500, -line, zero)] == [2000]
