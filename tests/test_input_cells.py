"""Empty, identical, rare, few and batched cells, and awkward genes."""

import warnings

import numpy as np
import pytest
import scanpy as sc
from anndata import AnnData
from degenerate import KINDS, draw
from scipy import sparse
from support import METHODS, agreement, grace, scefsc, simulate

import scensemble as se

SELECTORS = ("variance", "laplacian", "spec", "mcfs", "nkae", "excess", "dispersion", "smoothness")


def best_f1(labels, is_type):
    return max(
        2 * (is_type & (labels == name)).sum() / (is_type.sum() + (labels == name).sum())
        for name in set(labels)
    )


def test_empty_cells_move_no_other_and_join_the_largest_cluster(any_preset, counts, caplog):
    values = np.insert(counts.X.toarray(), np.arange(0, 150, 2), 0, axis=0)
    adata, is_empty = AnnData(sparse.csr_matrix(values)), ~values.any(axis=1)
    labels, key = any_preset(adata, 6), any_preset.key
    assert (labels[~is_empty] == any_preset(counts, 6)).all()
    assert set(labels[is_empty]) == {"0"}
    assert (adata.obs[f"{key}_confidence"][is_empty] == 0).all()
    np.testing.assert_allclose(adata.obsm[f"{key}_membership"].sum(axis=1), 1, rtol=1e-5)
    assert adata.uns[key]["n_empty_cells"] == 75
    assert "no counts in the candidate genes: 75" in caplog.text


def test_a_cell_that_a_mask_empties_is_empty(counts):
    values = counts.X.toarray()
    values[3, 10:] = 0
    adata = AnnData(values)
    scefsc(adata, mask_var=np.arange(200) >= 10)
    assert adata.uns["scefsc"]["n_empty_cells"] == 1
    se.tl.cut(adata, 5)
    assert adata.obs["scefsc_5_confidence"].iloc[3] == 0


def test_empty_cells_change_no_gene_score(counts):
    padded = AnnData(sparse.vstack([counts.X, sparse.csr_matrix(counts.shape)], format="csr"))
    for adata in (counts, padded):
        se.pp.select_genes(adata, transform="log")
    np.testing.assert_array_equal(padded.var["variance"], counts.var["variance"])


def test_identical_cells_share_a_label_and_stay_linked(any_preset, counts):
    adata = AnnData(counts.X[np.r_[:100, :20, [0] * 40]])
    labels, key = any_preset(adata, 15, sketch_size=80), any_preset.key
    assert (labels[100:120] == labels[:20]).all()
    assert set(labels[120:]) == {labels[0]}
    for graph in ("connectivities", "distances"):
        assert ((adata.obsp[f"{key}_{graph}"] > 0).sum(axis=1) > 0).all()


@pytest.fixture
def with_flat_genes(counts):
    """Gene 0 is silent, gene 1 constant, and gene 2 constant but for one cell."""
    counts.X = counts.X.toarray()
    counts.X[:, :3] = 0, 7, 3
    counts.X[0, 2] = 4
    return counts


def test_a_constant_gene_is_never_used(any_preset, with_flat_genes):
    adata, key = with_flat_genes, any_preset.key
    assert agreement(any_preset(adata), adata.obs["cell_type"]) > 0.9
    assert not adata.var[f"{key}_selected"].iloc[:2].any()
    assert np.isfinite(adata.obsm[f"X_{key}"]).all()


@pytest.mark.parametrize("selector", SELECTORS)
def test_fewer_genes_than_asked_are_reported(with_flat_genes, selector, caplog):
    adata = with_flat_genes[:40, :12].copy()
    se.pp.select_genes(adata, selector, n_genes=12, transform="log")
    selected = adata.var[f"{selector}_selected"]
    assert not selected.iloc[:2].any()
    assert np.isfinite(adata.var[selector][selected]).all()
    assert f"Only {selected.sum()} genes qualify, of the 12" in caplog.text


def test_tied_genes_are_taken_in_order():
    adata = AnnData(np.tile(np.arange(1.0, 21)[:, None], 8))
    se.pp.select_genes(adata, n_genes=3)
    assert adata.var["variance_selected"].tolist() == [True] * 3 + [False] * 5


def test_nkae_writes_a_mask_that_scanpy_takes(counts):
    se.pp.nkae(counts, 40, n_epochs=1)
    assert list(counts.var) == ["nkae", "nkae_selected"]
    sc.pp.pca(counts, 5, mask_var="nkae_selected")
    assert counts.varm["PCs"].any(axis=1).sum() == 40


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_names_may_repeat(method, counts):
    expected = method(counts.copy(), 6, n_genes=50)
    names = [f"gene_{i % 7}" for i in range(counts.n_vars)]
    counts.var_names, counts.obs_names = names, ["cell"] * counts.n_obs
    new = counts.copy()
    assert (method(counts, 6, n_genes=50) == expected).all()
    assert counts.var_names.tolist() == names
    method(counts)
    se.tl.transfer(new, counts, key=method.key)
    assert agreement(new.obs[method.key], counts.obs[method.key]) > 0.95


@pytest.mark.parametrize("shape", [(12, 200), (40, 18)])
def test_few_cells_or_genes_are_enough(any_preset, shape):
    adata = simulate(*shape, types=2, marker_share=0.3, marker_effect=5)
    assert agreement(any_preset(adata, 2), adata.obs["cell_type"]) > 0.8


@pytest.mark.parametrize("tool", [se.tl.scefsc, se.tl.grace, se.pp.select_genes])
def test_too_few_cells_state_the_minimum(counts, tool):
    with pytest.raises(ValueError, match="at least 5 cells"):
        tool(counts[:4].copy())


@pytest.mark.parametrize("n_clusters", [1, 2, 17, 40])
def test_the_count_is_exact(any_preset, counts, n_clusters):
    adata = counts[:40, :60].copy()
    any_preset(adata, n_clusters)
    sizes = adata.obs[any_preset.key].value_counts(sort=False)
    assert sizes.index.tolist() == [str(i) for i in range(n_clusters)]
    assert sizes.is_monotonic_decreasing and sizes.min() > 0


def test_the_count_may_exceed_the_sketch_but_not_the_distinct_cells(method, counts):
    assert len(set(method(counts, 30, sketch_size=20))) == 30
    with pytest.raises(ValueError, match="more than the 3 distinct"):
        method(AnnData(counts.X[[0, 1, 2] * 4]), 4)


def test_the_count_is_chosen_and_each_candidate_scored(method, counts):
    assert agreement(method(counts), counts.obs["cell_type"]) > 0.95
    candidates = counts.uns[method.key]["counts"]
    assert {2, 3, 4} <= set(candidates["n_clusters"])
    assert np.isfinite(candidates["score"]).all()


def test_one_population_is_one_cluster(method):
    assert set(method(simulate(200, types=1))) == {"0"}


@pytest.mark.parametrize("sketch_size", [149, 150])
def test_both_sides_of_the_sketch_size_label_every_cell(method, counts, sketch_size, small_blocks):
    assert agreement(method(counts, sketch_size=sketch_size), counts.obs["cell_type"]) > 0.95


def test_a_sketch_of_a_large_set_keeps_a_rare_type_and_labels_every_cell(method):
    # Beyond 12,000 cells the neighbours are approximate.
    adata = simulate(12_500, types=[0.6, 0.395, 0.005])
    labels = method(adata, sketch_size=600)
    assert best_f1(labels, adata.obs["cell_type"].to_numpy() == "type_2") > 0.9
    assert adata.obs[[method.key, f"{method.key}_confidence"]].notna().all(axis=None)
    assert (adata.obsp[f"{method.key}_distances"].getnnz(axis=1) == 14).all()


def test_a_type_in_one_batch_only_stays_apart(method):
    adata = simulate(400, types=3, n_batches=2, batch_effect=0.7)
    adata = adata[(adata.obs["cell_type"] != "type_2") | (adata.obs["batch"] == "batch_1")].copy()
    assert agreement(method(adata, batch_key="batch"), adata.obs["cell_type"]) > 0.9


@pytest.mark.parametrize("sketch_size", [100, 5000])
def test_many_and_tiny_batches_keep_the_types(method, sketch_size):
    adata = simulate(300, n_batches=20, batch_effect=0.2)
    adata.obs["lane"] = np.maximum(np.arange(300) - 296, 0)
    labels = method(adata, 3, batch_key=["batch", "lane"], sketch_size=sketch_size)
    assert agreement(labels, adata.obs["cell_type"]) > 0.9


@pytest.mark.parametrize("seed", range(2 * len(KINDS)))
@pytest.mark.parametrize("name", METHODS)
def test_degenerate_input_gives_a_sound_result_in_silence(name, seed):
    method = METHODS[name]
    adata, arguments, n_distinct = draw(seed)
    count = int(np.random.default_rng(seed).choice([1, n_distinct // 2 + 1, n_distinct]))
    if seed >= len(KINDS) and name != "scefsc-paper":
        count, method = None, method._replace(count=None)
    if method.key == "grace":
        arguments |= {"n_steps": 2, "n_pairs": 50}
    with warnings.catch_warnings(action="error"):
        labels, key = method(adata, count, **arguments), method.key
    assert len(set(labels)) == count or (count is None and len(set(labels)) <= n_distinct)
    assert adata.obs[f"{key}_confidence"].between(0, 1).all()
    assert adata.uns[key]["stability"]["stability"].between(0, 1).all()
    np.testing.assert_allclose(adata.obsm[f"{key}_membership"].sum(axis=1), 1, rtol=1e-5)
    assert np.isfinite(adata.obsm[f"X_{key}"]).all()
    assert np.isfinite(adata.obsp[f"{key}_distances"].data).all()


@pytest.mark.parametrize("seed", range(len(KINDS)))
def test_degenerate_input_gives_gene_scores_in_silence(seed):
    adata = draw(seed)[0]
    varies = np.ptp(adata.X, axis=0) > 0
    for selector in SELECTORS:
        options = {"n_epochs": 1} if selector == "nkae" else {}
        with warnings.catch_warnings(action="error"):
            se.pp.select_genes(adata, selector, n_genes=2, **options)
        selected = adata.var[f"{selector}_selected"]
        assert selected.sum() <= 2 and varies[selected].all()


def test_grace_embeds_every_cell_beside_its_type(counts):
    grace(counts, sketch_size=60)
    neighbors = counts.obsp["grace_distances"].tocoo()
    types = counts.obs["cell_type"].to_numpy()
    assert (types[neighbors.row] == types[neighbors.col]).mean() > 0.95
