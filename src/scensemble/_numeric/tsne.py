"""Barnes-Hut t-SNE on exact neighbours."""

import numpy as np

from .._types import Array
from .neighbors import nearest_others
from .pca import pca

_START_SPREAD = 1e-4
_FEWEST_POINTS = 4


def tsne(
    points: Array,
    rng: np.random.Generator,
    *,
    n_dimensions: int = 2,
    perplexity: float = 30,
    n_early_iterations: int = 50,
    n_iterations: int = 150,
    exaggeration: float = 12,
    angle: float = 0.8,
    learning_rate: float | None = None,
    init: str = "pca",
) -> Array:
    """Embed the rows. Identical rows get identical positions.

    `n_iterations` follow the `n_early_iterations` exaggerated ones. The default learning rate,
    the number of points over the exaggeration, is what lets so few iterations converge. A given
    rate is in scikit-learn's unit. The classic schedule is 250 + 750 iterations at angle 0.5 and
    rate 200. `init` is ``"pca"`` or ``"random"``.
    """
    if init not in ("pca", "random"):
        raise ValueError(f"init must be 'pca' or 'random', not {init!r}.")
    # No kernel width gives the perplexity to a point with many twins, so embed each row once.
    positions: dict[bytes, int] = {}
    twin = np.array([positions.setdefault(row.tobytes(), len(positions)) for row in points])
    points = points[np.unique(twin, return_index=True)[1]]
    if len(points) < _FEWEST_POINTS:
        return _leading_scores(points, n_dimensions)[twin]

    from openTSNE import TSNEEmbedding
    from openTSNE.affinity import PrecomputedAffinities, joint_probabilities_nn

    perplexity = min(perplexity, (len(points) - 1) / 3)
    index, distance = nearest_others(points, max(1, int(3 * perplexity)))
    # The search for kernel widths starts at 1, and fails on distances of a far other size.
    distance = distance / (distance.mean() or 1)
    joint = joint_probabilities_nn(index, distance, [perplexity], n_jobs=1)

    start = rng.standard_normal((len(points), n_dimensions))
    if init == "pca":
        scores = _leading_scores(points, n_dimensions)
        start = scores / (scores[:, 0].std() or 1) + start / 100
    embedding = TSNEEmbedding(
        start * _START_SPREAD,
        PrecomputedAffinities(joint, normalize=False),
        negative_gradient_method="bh",
        theta=angle,
        # openTSNE leaves the factor 4 out of its gradient.
        learning_rate="auto" if learning_rate is None else 4 * learning_rate,
        max_step_norm=5,
        n_jobs=1,
        random_state=0,
    )
    embedding.optimize(n_early_iterations, exaggeration=exaggeration, momentum=0.8, inplace=True)
    embedding.optimize(n_iterations, exaggeration=1, momentum=0.8, inplace=True)
    return np.asarray(embedding, dtype=np.float32)[twin]


def _leading_scores(points: Array, n_dimensions: int) -> Array:
    scores = pca(points, n_dimensions).scores
    return np.pad(scores, ((0, 0), (0, n_dimensions - scores.shape[1])))
