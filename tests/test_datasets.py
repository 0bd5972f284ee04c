import tracemalloc

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from scensemble import metrics
from scensemble.datasets import simulate


def log_normalised(adata):
    counts = adata.X.toarray()
    return np.log1p(1000 * counts / counts.sum(axis=1, keepdims=True))


def centre_distances(adata, column):
    values, groups = log_normalised(adata), adata.obs[column]
    centres = np.array([values[groups == name].mean(axis=0) for name in groups.cat.categories])
    return np.linalg.norm(centres[:, None] - centres, axis=2)


def test_counts_are_tidy_sparse_and_long_tailed():
    adata = simulate(500, 1500, depth=800)
    assert isinstance(adata.X, sparse.csr_matrix)
    assert adata.shape == (500, 1500) and adata.X.dtype == np.float32
    assert adata.X.has_canonical_format
    assert adata.X.data.min() == 1 and (adata.X.data % 1 == 0).all()
    assert np.median(adata.X.toarray().sum(axis=1)) == pytest.approx(800, rel=0.06)
    totals = np.sort(adata.X.toarray().sum(axis=0))
    assert totals[-150:].sum() > totals.sum() / 2


def test_sizes_are_exact_and_cells_shuffled():
    obs = simulate(1000, 20, types=[90, 9.4, 0.6], subtypes=2, n_batches=4).obs
    assert obs["family"].value_counts(sort=False).tolist() == [900, 94, 6]
    assert obs["cell_type"].value_counts(sort=False).tolist() == [450, 450, 47, 47, 3, 3]
    assert obs["batch"].value_counts().tolist() == [250] * 4
    assert obs.groupby("cell_type", observed=True)["family"].nunique().max() == 1
    assert not obs["family"].is_monotonic_increasing


def test_the_seed_decides_the_counts():
    first = simulate(50, 100, rng=3).X
    assert (first != simulate(50, 100, rng=np.random.default_rng(3)).X).nnz == 0
    assert (first != simulate(50, 100, rng=4).X).nnz > 0


@pytest.mark.parametrize("dispersion", [0, 0.3, 2])
@pytest.mark.parametrize("mean", [0.1, 1.8, 6])
def test_counts_follow_the_negative_binomial(mean, dispersion):
    adata = simulate(20_000, 1, types=1, depth=mean, depth_spread=0, dispersion=dispersion)
    law = stats.poisson(mean)
    if dispersion:
        law = stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean))
    counts = np.arange(30)
    observed = (counts >= adata.X.toarray()).mean(axis=0)
    np.testing.assert_allclose(observed, law.cdf(counts), atol=0.012)


def test_default_types_are_distinct():
    adata = simulate()
    pcs = PCA(10, random_state=0).fit_transform(log_normalised(adata))
    found = KMeans(5, n_init=3, random_state=0).fit_predict(pcs)
    assert metrics.ari(adata.obs["cell_type"], found) > 0.99


def test_relatives_are_closer_than_families():
    distances = centre_distances(simulate(400, types=2, subtypes=2), "cell_type")
    assert max(distances[0, 1], distances[2, 3]) < distances[:2, 2:].min()


def test_ambient_counts_blur_types():
    clean, mixed = (simulate(400, types=2, ambient=share) for share in (0, 0.5))
    assert centre_distances(mixed, "family").max() < 0.7 * centre_distances(clean, "family").max()


def test_batches_shift_genes():
    same, shifted = (simulate(400, types=1, n_batches=2, batch_effect=size) for size in (0, 1))
    assert centre_distances(shifted, "batch").max() > 3 * centre_distances(same, "batch").max()


def test_a_gradient_adds_one_direction():
    def leading_ratio(gradient):
        values = log_normalised(simulate(400, types=1, depth_spread=0, gradient=gradient))
        first, second = PCA(2, random_state=0).fit(values).explained_variance_
        return first / second

    assert leading_ratio(0) < 1.3 < 2 < leading_ratio(3)


def test_little_memory_is_used_beyond_the_result():
    tracemalloc.start()
    matrix = simulate(3000, 16_000).X
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # NumPy 2.5 traces a resized array twice. Stacking the blocks would still need more than this.
    assert peak < 1.9 * (matrix.data.nbytes + matrix.indices.nbytes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_cells": 0}, "n_cells"),
        ({"n_cells": 3}, "empty"),
        ({"types": 2.5}, "types"),
        ({"types": [1, -1]}, "types"),
        ({"ambient": 1.5}, "ambient"),
        ({"dispersion": np.nan}, "dispersion"),
    ],
)
def test_impossible_settings_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        simulate(**arguments)
