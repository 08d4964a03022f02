import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hyperswath_runtime.stream.engine.backlog import MAX_AGE_S, MAX_BYTES, Backlog
from hyperswath_runtime.stream.protocol.line_block import LineBlock, join_small_blocks
from hyperswath_runtime.stream.protocol.wire import Fix


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 25), st.floats(0, 0.2), st.booleans())))
def test_every_line_is_taken_once_or_named_and_the_oldest_go_first(arrivals):
    backlog = Backlog(samples=1000, line_bytes=MAX_BYTES // 40)
    line, now, sent, left = 0, 0.0, [], []
    for skipped, count, pause, score in arrivals:
        line, now = line + skipped, now + pause
        numbers = np.arange(line, line + count)
        backlog.add(LineBlock(line, numbers, numbers.tolist(), None, now))
        line, sent = line + count, sent + numbers.tolist()
        left += [number for gap in backlog.shed(now) for number in gap]
        assert backlog.lines <= 40
        if score and backlog.lines:
            batch = backlog.take()
            taken = np.concatenate([run.cube for run in batch]).tolist()
            assert taken == list(range(batch[0].line, batch[-1].stop))
            assert taken == [moment for run in batch for moment in run.times]
            assert len(taken) <= 20
            assert now - batch[0].arrived <= MAX_AGE_S
            left += taken
    assert left == sent[: len(sent) - backlog.lines]


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([1, 2, 70]), st.booleans())))
def test_joining_keeps_every_line_with_its_time_and_fix_and_copies_no_large_run(arrivals):
    def lines_of(runs):
        return [
            (run.line + k, run.cube[k].tolist(), run.times[k], run.fixes[k])
            for run in runs
            for k in range(len(run.cube))
        ]

    runs, line = [], 0
    for skipped, count, has_nav in arrivals:
        numbers = np.arange(line + skipped, line := line + skipped + count)
        nav = [Fix(0, 0, n, 0) for n in numbers] if has_nav else None
        cube = numbers[:, None, None] * np.arange(128).reshape(16, 8).T
        runs.append(LineBlock(numbers[0], cube, numbers.tolist(), nav, line))
    fewer = join_small_blocks(runs)
    assert lines_of(fewer) == lines_of(runs)
    assert all(any(run is kept for kept in fewer) for run in runs if len(run.cube) == 70)
    if not any(skipped or count == 70 for skipped, count, _ in arrivals):
        assert len(fewer) <= 1
