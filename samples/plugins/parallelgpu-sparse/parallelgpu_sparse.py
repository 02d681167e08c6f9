"""Lets parallelgpu's loops capture SciPy's sparse arrays, in each of the two ways that a plugin can.

A `csr_array` is a *value*: loops see a small class round its three arrays, whose methods compile like any helper.
A `dok_array` is a *collection*: loops see a dense snapshot, and what they store goes back once they have succeeded.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from parallelgpu import Snapshot, hookimpl

parallelgpu_contract = 1


@dataclass(frozen=True)
class Row:
    """As `matrix[i]`, but its `data` is a view, so a loop can change the stored values."""

    indices: np.ndarray
    data: np.ndarray
    length: int

    @property
    def nnz(self):
        return len(self.data)

    def __getitem__(self, column):
        column, total = range(self.length)[column], self.data.dtype.type(0)
        for index, value in zip(self.indices, self.data, strict=True):  # SciPy allows any order, and duplicates
            if index == column:
                total += value
        return total

    def __matmul__(self, vector):
        if len(vector) != self.length:
            raise ValueError(f"a row of {self.length} cannot multiply a vector of {len(vector)}")
        total = self.data.dtype.type(0) * vector.dtype.type(0)
        for index, value in zip(self.indices, self.data, strict=True):
            total += value * vector[index]
        return total

    def sum(self):
        return self.data.sum()


@dataclass(frozen=True)
class Rows:
    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray
    shape: tuple[int, int]

    def __getitem__(self, key):
        return self.row(key[0])[key[1]] if isinstance(key, tuple) else self.row(key)

    def row(self, index):
        start, stop = self.indptr[:-1][index], self.indptr[1:][index]
        return Row(self.indices[start:stop], self.data[start:stop], self.shape[1])


def rows_of(matrix):
    if matrix.ndim != 2:
        raise TypeError("a loop can only capture a csr_array that has two axes")
    return Rows(matrix.indptr, matrix.indices, matrix.data, matrix.shape)


def snapshot_of(matrix):
    def commit(dense):
        changed = np.nonzero(dense != matrix.toarray())
        matrix[changed] = dense[changed]

    return Snapshot(matrix.toarray(), commit=commit)


@hookimpl
def parallelgpu_register(registry):
    registry.register_value(sparse.csr_array, to_device=rows_of)
    registry.register_collection(sparse.dok_array, snapshot_of)
