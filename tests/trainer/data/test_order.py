from itertools import islice

from hypothesis import given, settings
from hypothesis import strategies as st

from trainer._data import gaps
from trainer._data.order import batches, resume_positions

quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)
seeds, sizes, small = st.integers(0, 2**31 - 1), st.integers(1, 60), st.integers(1, 6)


def read(count: int, examples: int, seed: int, batch_size=1, worker=0, workers=1, start=0) -> list[int]:
    """The first examples that a worker reads."""
    stream = batches(examples, seed, start, batch_size, worker, workers)
    return list(islice((example for _, batch in stream for example in batch), count))


@quick
@given(sizes, seeds, small, small)
def test_shards_are_disjoint_and_cover_each_epoch(examples, seed, batch_size, workers):
    epochs = [[], [], []]
    for worker in range(workers):
        places = range(worker, 3 * examples, workers)
        shard = read(len(places), examples, seed, batch_size, worker, workers)
        for place, example in zip(places, shard, strict=True):
            epochs[place // examples].append(example)
    assert [sorted(epoch) for epoch in epochs] == [list(range(examples))] * 3


@quick
@given(sizes, seeds, small, small)
def test_the_workers_batches_together_are_one_large_batch(examples, seed, batch_size, workers):
    shards = [batches(examples, seed, 0, batch_size, worker, workers) for worker in range(workers)]
    for position, large in islice(batches(examples, seed, 0, batch_size * workers, 0, 1), 20):
        assert [next(shard) for shard in shards] == [(position, large[n::workers]) for n in range(workers)]


@quick
@given(seeds)
def test_order_is_set_by_seed_and_epoch(seed):
    both = read(100, 50, seed)
    first, second = both[:50], both[50:]
    assert first == read(50, 50, seed)
    assert len({tuple(order) for order in (first, second, read(50, 50, seed + 1), range(50))}) == 4


@quick
@given(sizes, seeds, small, small, st.integers(0, 40))
def test_reading_from_a_position_goes_on_as_if_unbroken(examples, seed, batch_size, workers, steps):
    rest = list(islice(batches(examples, seed, 0, batch_size, workers - 1, workers), steps, steps + 10))
    assert list(islice(batches(examples, seed, rest[0][0], batch_size, workers - 1, workers), 10)) == rest


def test_a_new_run_begins_at_the_start():
    assert resume_positions([], 2, in_step=False) == [0, 0]


def test_async_workers_resume_each_at_its_own_position():
    assert resume_positions([80, 160], 2, in_step=False) == [80, 160]


def test_another_mode_or_number_of_workers_resumes_at_the_mean():
    assert resume_positions([80, 160], 2, in_step=True) == [120, 120]
    assert resume_positions([80, 160], 3, in_step=False) == [120, 120, 120]


# For each attempt: its batch size, and how many batches each of its workers gets through.
attempts = st.lists(st.tuples(small, st.lists(st.integers(0, 9), min_size=1, max_size=5)), max_size=6)


@quick
@given(attempts, seeds)
def test_however_the_workers_change_and_drift_no_example_is_skipped_or_repeated(attempts, seed):
    examples, saved, stored, seen = 50, [], [], []
    for batch_size, steps in attempts:
        workers = len(steps)
        resumed = resume_positions(saved, workers, in_step=len(set(steps)) == 1)
        stored = gaps.encoded(gaps.after(gaps.decoded(stored), saved, resumed), 64)
        for worker, count in enumerate(steps):
            stream = batches(
                examples, seed, resumed[worker], batch_size, worker, workers, gaps.decoded(stored)
            )
            seen += [example for _, batch in islice(stream, count) for example in batch]
        saved = [start + count * batch_size * workers for start, count in zip(resumed, steps, strict=True)]

    (start,) = resume_positions(saved, 1, in_step=True)
    assert start == len(seen)
    left, epochs = gaps.after(gaps.decoded(stored), saved, [start]), 40
    _, rest = next(batches(examples, seed, start, epochs * examples - start, 0, 1, left))
    assert sorted(seen + rest) == sorted(list(range(examples)) * epochs)
    assert gaps.after(left, [epochs * examples], [epochs * examples]) == []


def test_a_gap_is_of_no_use_to_whole_batches_of_another_size():
    assert gaps.in_batches([[8, 24]], 4) == [[2, 6]]
    assert gaps.in_batches([[8, 24]], 3) == gaps.in_batches([[8, 16]], 8) == []


def test_the_oldest_gaps_are_given_up_if_there_is_no_room():
    assert gaps.decoded(gaps.encoded([[4, 8], [0, 6]], 5)) == [[4, 8]]
