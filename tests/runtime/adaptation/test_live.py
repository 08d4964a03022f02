"""A stream is adapted to exactly as its file is."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hyperswath import Detector, Flight
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.adaptation.blocks import block_lines
from hyperswath_runtime.adaptation.live import LiveAdaptation
from hyperswath_runtime.adaptation.schedule import REACH
from hyperswath_runtime.adaptation.stretches import PERIOD
from support.adaptation import relit

BLOCK = block_lines(83)


@pytest.fixture(scope="module")
def detector(adaptive_model, flight):
    return Detector(adaptive_model, Calibration(flight.dark, flight.white), threads=1)


def streamed(detector, counts, cuts, lost, first_line):
    """Score each message as soon as its lines have a scorer."""
    live, waiting = LiveAdaptation(detector, counts.shape[1], first_line), []
    scores = np.full((*counts.shape[:2], 2), np.nan, "f4")

    def score_waiting():
        while waiting and (found := live.wait_for_scorer(first_line + waiting[0].start)):
            lines, (scorer, stop) = waiting.pop(0), found
            stop = min(lines.stop, stop - first_line)
            scores[lines.start : stop] = scorer.pixels([counts[lines.start : stop]])
            waiting[:0] = [range(stop, lines.stop)] * (stop < lines.stop)

    for number, lines in enumerate(map(range, [0, *cuts], [*cuts, len(counts)])):
        if number in lost:
            counts[lines.start : lines.stop] = 0
        elif lines:
            live.add(first_line + lines.start, counts[lines.start : lines.stop])
            waiting.append(lines)
            score_waiting()
    live.end(first_line + len(counts))
    score_waiting()
    return scores


@settings(max_examples=12)
@given(
    lines=st.sampled_from([30, BLOCK, BLOCK + 1, 3 * BLOCK + 9, 14 * BLOCK]),
    cuts=st.lists(st.floats(0, 1), max_size=12),
    lost=st.sets(st.integers(0, 12), max_size=3),
    jump=st.floats(0, 1),
    first_line=st.sampled_from([0, 1234]),
)
def test_any_cuts_and_gaps_give_the_scores_of_the_file(
    detector, long_flight, lines, cuts, lost, jump, first_line
):
    counts = relit(long_flight, lines=slice(int(jump * lines / 2), int(jump * lines)))[:lines]
    scores = streamed(detector, counts, sorted(int(x * lines) for x in cuts), lost, first_line)
    expected = [x for *_, x in Flight(detector, counts).periods(slice(0, lines), "pixel")]
    np.testing.assert_array_equal(scores, np.concatenate(expected))


def test_a_flight_past_the_schedules_reach_gives_the_scores_of_the_file(detector, long_flight):
    counts = np.concatenate([long_flight.counts, relit(long_flight, lines=slice(5 * BLOCK + 77))])
    counts = np.tile(counts, (4, 1, 1))
    assert len(counts) > (REACH + PERIOD // 2) * BLOCK
    scores = streamed(detector, counts, list(range(100, len(counts), 100)), (), 0)
    np.testing.assert_array_equal(scores, Flight(detector, counts).score()[0])


def test_only_the_first_block_waits(detector, long_flight):
    live, counts = LiveAdaptation(detector, 83, 0), long_flight.counts
    live.add(0, counts[: BLOCK - 1])
    assert live.wait_for_scorer(0) is None
    live.add(BLOCK - 1, counts[BLOCK - 1 : BLOCK + 1])
    assert live.wait_for_scorer(0)[0].state
    assert live.wait_for_scorer(BLOCK)[0].state


def test_scoring_that_is_far_behind_still_finds_the_ground_that_returns(detector, long_flight):
    cloud = slice(5 * BLOCK, 8 * BLOCK + BLOCK // 2)
    steady = np.tile(long_flight.counts, (7, 1, 1))
    counts = np.concatenate([relit(long_flight, lines=cloud), steady])
    assert len(counts) > cloud.stop + (REACH + 2) * BLOCK
    scores = streamed(detector, counts, [], (), 0)
    np.testing.assert_array_equal(scores, Flight(detector, counts).score()[0])
