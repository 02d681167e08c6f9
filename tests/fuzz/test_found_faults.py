"""Bodies on which a random run once disagreed with plain Python."""

import numpy as np

from oracle import like_python


@like_python
def test_a_complex_number_whose_class_depends_on_the_path(gpu):
    waves, singles, out = np.arange(9) * (1 + 2j), np.arange(9, dtype=np.complex64) * 1j, np.zeros((9, 2), complex)

    @gpu.parallel_for(9)
    def _(i):
        total = 2j
        for _ in range(i % 3):
            total += waves[i]
        out[i] = total, (singles[i] if i % 2 else 0.1j) + 1

    return out
