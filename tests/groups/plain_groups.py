"""`parallel_groups` as plain Python, with a thread for each lane. It shares no code with the library."""

import itertools
import threading

import numpy as np

from oracle import Plain, assert_same, points


class Lane:
    def __init__(self, group, lane, size, position, meeting, table):
        self.group, self.lane, self.size = group, lane, size
        self._position, self._meeting, self._table = position, meeting, table

    def _all(self, value):
        self._table[self._position] = value
        self._meeting.wait()
        values = list(self._table)
        self._meeting.wait()
        return values

    def barrier(self):
        self._meeting.wait()

    def shared(self, shape, dtype=float):
        return self._all(np.zeros(shape, dtype))[0]

    def sum(self, value):
        return _total(self._all(value))

    def scan(self, value):
        return _total(self._all(value)[: self._position + 1])

    def shuffle(self, value, lane):
        positions = np.arange(len(self._table)).reshape(self.size)
        return self._all(value)[positions[lane]]


def _total(values):
    if isinstance(values[0], tuple):
        return tuple(map(_total, zip(*values, strict=True)))
    return sum(np.sum(value) if isinstance(value, np.generic) else value for value in values)


class PlainGroups(Plain):
    def parallel_groups(self, groups, size, body=None):
        if body is None:
            return lambda body: self.parallel_groups(groups, size, body)
        lanes = [lane if isinstance(size, tuple) else lane[0] for lane in points(size)]
        for group in points(groups):
            shared = threading.Barrier(len(lanes), timeout=60), [None] * len(lanes)
            group = group if isinstance(groups, tuple) else group[0]
            handles = [Lane(group, lane, size, at, *shared) for at, lane in zip(itertools.count(), lanes)]
            threads = [threading.Thread(target=body, args=(handle,)) for handle in handles]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()


def compare_groups(gpu, case, ulp=0):
    assert_same(case(gpu), case(PlainGroups()), ulp)
