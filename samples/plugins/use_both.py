"""Runs a loop over sparse rows on the sample back end. Install both plugins first: see README.md."""

import numpy as np
from scipy import sparse

import parallelgpu

matrix = sparse.random_array((200, 300), density=0.05, format="csr", rng=0)
vector, product, corner = np.linspace(0, 1, 300), np.zeros(200), sparse.dok_array((200, 3))

with parallelgpu.Gpu(backend="cc") as gpu:

    @gpu.parallel_for(matrix.shape[0])
    def _(i):
        product[i] = matrix[i] @ vector
        if matrix[i].nnz > 20:
            corner[i, 0], corner[i, 1] = matrix[i].sum(), matrix[i, -1]


crowded = np.diff(matrix.indptr) > 20
np.testing.assert_allclose(product, matrix @ vector)
np.testing.assert_allclose(corner.toarray().T[:2], crowded * [matrix.sum(axis=1), matrix.toarray()[:, -1]])
print(f"{gpu}: the product is right, and {crowded.sum()} rows are crowded")
