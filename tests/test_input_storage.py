"""The storage, the dtype and the cores never change a result."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, ImplicitModificationWarning
from scipy import sparse
from support import agreement, contents, frozen, scefsc, simulate

import scensemble as se
from scensemble._anndata.read import read_expression
from scensemble._matrix import blocks, by_columns


def with_index_types(matrix, indices, pointers):
    matrix.indices, matrix.indptr = matrix.indices.astype(indices), matrix.indptr.astype(pointers)
    return matrix


def untidy(values):
    """Columns in falling order, each count as two entries, and a stored zero in each row."""
    n_cells, n_genes = values.shape
    half = values // 2
    data = np.hstack([half, values - half, np.zeros((n_cells, 1), values.dtype)])[:, ::-1]
    columns = np.tile(np.arange(2 * n_genes, -1, -1) % n_genes, n_cells)
    pointers = np.arange(n_cells + 1) * data.shape[1]
    return sparse.csr_matrix((data.ravel(), columns, pointers), shape=values.shape)


FORMS = {
    "dense": np.array,
    "fortran": np.asfortranarray,
    "csc_matrix": sparse.csc_matrix,
    "csr_array": sparse.csr_array,
    "csc_array": sparse.csc_array,
    "untidy": untidy,
    "uint8": lambda values: sparse.csr_matrix(values.astype(np.uint8)),
    "int8": lambda values: values.astype(np.int8),
    "int64": lambda values: sparse.csc_matrix(values.astype(np.int64)),
    "float16": lambda values: values.astype(np.float16),
    "float64": lambda values: sparse.csr_matrix(values.astype(np.float64)),
    "long_indices": lambda values: with_index_types(sparse.csr_matrix(values), "i8", "i8"),
    "mixed_csr": lambda values: with_index_types(sparse.csr_matrix(values), "i4", "i8"),
    "mixed_csc": lambda values: with_index_types(sparse.csc_matrix(values), "i8", "i4"),
}


@pytest.fixture
def values(counts):
    """Counts that fit every dtype, though their sums do not. One cell is empty."""
    values = np.minimum(counts.X.toarray(), 127)
    values[40] = 0
    return values


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_read_as_the_same_blocks(values, form, small_blocks):
    adata = AnnData(FORMS[form](values))
    before = contents(adata)
    read = read_expression(adata).take(np.arange(len(values)))
    assert frozen(read) == frozen(sparse.csr_matrix(values))
    assert contents(adata) == before


@pytest.mark.parametrize("form", ["csc_array", "mixed_csc"])
def test_a_csc_matrix_too_large_to_copy_is_read_the_same(values, form, small_blocks, monkeypatch):
    monkeypatch.setattr(blocks, "_LARGEST_CSC_COPY", 0)
    monkeypatch.setattr(by_columns, "_VALUES_AT_ONCE", 3000)
    read = read_expression(AnnData(FORMS[form](values))).take(np.arange(len(values)))
    assert frozen(read) == frozen(sparse.csr_matrix(values))


@pytest.mark.parametrize("seed", range(4))
def test_form_and_cores_never_change_a_result(method, seed, small_blocks):
    rng = np.random.default_rng(seed)
    # Without clear types, the least difference in arithmetic would show.
    adata = simulate(int(rng.integers(80, 200)), marker_effect=1, n_batches=2, rng=seed)
    values = np.minimum(adata.X.toarray(), 127)
    settings = {"sketch_size": [60, 5000][seed % 2], "batch_key": [None, "batch"][seed // 2]}
    results = []
    for n_jobs, form in zip((1, 3), rng.choice(list(FORMS), 2, replace=False), strict=True):
        stored = AnnData(FORMS[form](values), adata.obs.copy())
        method(stored, 4, n_jobs=n_jobs, **settings)
        results.append([contents(stored)[place] for place in ("obs", "obsm", "obsp", "var")])
    assert results[0] == results[1]


def test_each_preset_is_repeatable_and_leaves_the_matrices_alone(any_preset, values):
    adata = AnnData(untidy(values.astype(np.int16)), layers={"other": values * 2})
    adata.raw = adata
    before = contents(adata)
    labels = any_preset(adata, n_jobs=2)
    assert all(contents(adata)[place] == before[place] for place in ("X", "layers", "raw"))
    assert (labels == any_preset(AnnData(values), n_jobs=1)).all()


@pytest.mark.parametrize("selector", ["variance", "laplacian", "spec", "mcfs", "nkae", "excess"])
def test_gene_scores_do_not_depend_on_form_or_cores(values, selector):
    first, second = AnnData(values), AnnData(untidy(values.astype(np.uint8)))
    before = frozen(second.X)
    options = {"n_epochs": 1} if selector == "nkae" else {}
    for adata, n_jobs in ((first, 1), (second, 2)):
        se.pp.select_genes(adata, selector, n_genes=30, n_jobs=n_jobs, **options)
    pd.testing.assert_frame_equal(first.var, second.var, check_exact=True)
    assert frozen(second.X) == before


def test_a_view_gives_the_result_of_a_copy_and_leaves_its_parent(method, counts):
    before = contents(counts)
    view = counts[::-1][10:, 5:]
    expected = method(view.copy())
    with pytest.warns(ImplicitModificationWarning):
        assert (method(view) == expected).all()
    assert contents(counts) == before


def test_genes_can_be_selected_on_a_view(counts):
    before, view = contents(counts), counts[10:]
    with pytest.warns(ImplicitModificationWarning):
        se.pp.select_genes(view, n_genes=10)
    assert view.var["variance_selected"].sum() == 10
    assert contents(counts) == before


def test_a_generator_is_as_good_as_its_seed(counts):
    by_seed = scefsc(counts, 12, rng=5)
    assert (scefsc(counts, 12, rng=np.random.default_rng(5)) == by_seed).all()


@pytest.mark.parametrize("sketch_size", [60, 5000])
def test_clear_clusters_survive_sorting_and_rounding_noise(method, counts, sketch_size):
    adata = counts[np.argsort(counts.obs["cell_type"].to_numpy(str))].copy()
    adata.X.data *= 1 + 1e-6 * np.random.default_rng(0).standard_normal(adata.X.nnz)
    assert agreement(method(adata, sketch_size=sketch_size), adata.obs["cell_type"]) > 0.95
