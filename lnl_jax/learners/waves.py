"""Ridge regression through a Gaussian kernel, for classes of any shape.

The kernel is approximated by random waves (Rahimi and Recht 2007). The audit's way, by landmarks, would put some of the
user's rows into every copy of the model.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import pdist

from lnl_jax.learners.base import Array
from lnl_jax.posterior.features import Lift, sample
from lnl_jax.posterior.heads import ridge

MOST_WAVES = 500
NARROWNESS = 2.0  # the kernel's exponent at the usual distance between two rows
PENALTIES = 4.0 ** np.arange(-4, 4)


def _heights(points: Array, frequencies: np.ndarray) -> Array:
    xp = points.__array_namespace__()
    phases = points @ frequencies
    return xp.concat([xp.cos(phases), xp.sin(phases)], axis=1)


class Waves(NamedTuple):
    """The `centre` and `radius` of a `Lift`, `frequencies`, [D + 1, W], and a line through the waves' 2W heights."""

    centre: np.ndarray
    radius: np.ndarray
    frequencies: np.ndarray
    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def fit(cls, columns: np.ndarray, targets: np.ndarray) -> Self:
        lift = Lift.fit(columns, for_distances=True)
        some = sample(np.arange(len(columns)), ridge.MOST_ROWS)
        points = lift(columns, some)
        distances = pdist(sample(points, 600), "sqeuclidean")
        usual_distance = np.median(distances[distances > 0]) if distances.any() else 1.0
        draws = np.random.default_rng(0).standard_normal((points.shape[1], min(MOST_WAVES, len(points))))
        frequencies = (draws * np.sqrt(2 * NARROWNESS / usual_distance)).astype(np.float32)

        row_weights = targets[some].sum(1).astype(np.float32) + 1e-30
        shares = (targets[some] / row_weights[:, None]).astype(np.float32)
        line = ridge.regress(_heights(points, frequencies), shares, row_weights, PENALTIES)
        return cls(lift.centre, lift.radius, frequencies, line.weights, line.biases)

    def scores(self, columns: Array) -> Array:
        points = Lift(self.centre, self.radius).projected(columns)
        return _heights(points, self.frequencies) @ self.weights + self.biases
