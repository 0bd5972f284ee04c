import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

import scensemble as se
from scensemble._labels import sample_cells
from scensemble.tl._markers import top_markers


@pytest.fixture
def counts():
    return se.datasets.simulate(240, 300, types=4)


def logged(adata):
    adata = adata.copy()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    return adata


def by_name(table):
    return table.astype({"cluster": str}).set_index(["cluster", "gene"]).sort_index()


@pytest.mark.parametrize("method", ["wilcoxon", "t-test"])
@pytest.mark.parametrize("against_one", [False, True])
def test_counts_give_scanpys_result_on_normalised_values(counts, method, against_one):
    reference = counts.obs["cell_type"].iloc[0] if against_one else "rest"
    ours = se.tl.markers(counts, "cell_type", method=method, reference=reference)
    expected = logged(counts)[:, ours["gene"].unique()].copy()
    sc.tl.rank_genes_groups(expected, "cell_type", method=method, reference=reference, pts=True)
    theirs = sc.get.rank_genes_groups_df(expected, list(ours["cluster"].unique()))
    ours, theirs = (
        by_name(ours),
        by_name(theirs.rename(columns={"group": "cluster", "names": "gene"})),
    )
    assert len(ours) == (3 if against_one else 4) * expected.n_vars
    np.testing.assert_allclose(ours["score"], theirs["scores"], atol=0.01)
    np.testing.assert_allclose(ours["p_adjusted"], theirs["pvals_adj"], rtol=0.05)
    np.testing.assert_allclose(ours["log2_fold_change"], theirs["logfoldchanges"], atol=1e-3)
    np.testing.assert_allclose(ours["share_in"], theirs["pct_nz_group"])
    if not against_one:
        np.testing.assert_allclose(ours["share_out"], theirs["pct_nz_reference"])


def test_logged_values_are_not_logged_again(counts):
    from_counts = by_name(se.tl.markers(counts, "cell_type"))
    from_logs = by_name(se.tl.markers(logged(counts), "cell_type"))
    np.testing.assert_allclose(from_logs["mean_in"], from_counts["mean_in"], rtol=1e-4)


def test_the_object_is_left_alone(counts):
    counts.uns["rank_genes_groups"] = {"mine": 1}
    counts.obs["words"] = counts.obs["cell_type"].astype(str)
    counts.X.data[0] = 0
    before = counts.copy()
    se.tl.markers(counts, "words")
    assert counts.uns["rank_genes_groups"] == {"mine": 1}
    assert counts.uns.keys() == before.uns.keys()
    pd.testing.assert_frame_equal(counts.obs, before.obs)
    np.testing.assert_array_equal(counts.X.data, before.X.data, strict=True)


@pytest.mark.parametrize("storage", ["dense", "csc", "integers", "backed", "dask", "layer", "raw"])
def test_storage_does_not_change_the_table(counts, storage, tmp_path):
    expected, matrix, arguments = se.tl.markers(counts, "cell_type"), counts.X, {}
    if storage == "backed":
        counts.write_h5ad(tmp_path / "cells.h5ad")
        counts = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    elif storage == "dask":
        counts.X = pytest.importorskip("dask.array").from_array(matrix.toarray(), chunks=70)
    elif storage == "layer":
        counts.layers["counts"], counts.X, arguments = matrix.copy(), None, {"layer": "counts"}
    elif storage == "raw":
        counts.raw = counts
        counts, arguments = counts[:, :10].copy(), {"use_raw": True}
    else:
        forms = {"dense": matrix.toarray(), "csc": sparse.csc_array(matrix)}
        counts.X = forms.get(storage, matrix.astype(np.uint16))
    pd.testing.assert_frame_equal(se.tl.markers(counts, "cell_type", **arguments), expected)


def test_a_sample_ranks_and_all_cells_give_the_effects():
    cells = se.datasets.simulate(2500, 150, types=[0.79, 0.2, 0.01])
    whole = se.tl.markers(cells, "cell_type", max_cells=None)
    sampled = se.tl.markers(cells, "cell_type", max_cells=400)
    pd.testing.assert_frame_equal(sampled, se.tl.markers(cells, "cell_type", max_cells=400))
    effects = ["log2_fold_change", "share_in", "share_out", "mean_in", "mean_out"]
    pd.testing.assert_frame_equal(by_name(sampled)[effects], by_name(whole)[effects])
    assert sampled["score"].max() < whole["score"].max()
    for cluster, rows in sampled.groupby("cluster", observed=True):
        assert rows["gene"].iloc[0] in set(whole[whole["cluster"] == cluster]["gene"].head(5))


def test_a_sample_keeps_rare_groups_and_its_size():
    codes = np.repeat([-1, 0, 1, 2, 3], [500, 9000, 3000, 70, 5])
    sizes = np.bincount(codes[sample_cells(codes, 1000, 50)])
    assert sizes[2:].tolist() == [50, 5]
    assert 980 < sizes.sum() <= 1000
    assert sizes[0] / sizes[1] == pytest.approx(3, abs=0.05)


def test_a_modest_rise_in_a_gene_of_all_cells_is_not_a_top_marker():
    columns = ["gene", "score", "log2_fold_change", "share_in", "share_out", "p_adjusted"]
    rows = [
        ("ribosomal", 30, 1.1, 1, 0.99, 0),
        ("hormone in the soup", 20, 7, 1, 0.99, 0),
        ("specific", 10, 1.5, 0.8, 0.2, 0),
        ("chance", 1, 3, 0.3, 0.1, 0.5),
        ("lower", -20, -4, 0.1, 0.9, 0),
    ]
    best = top_markers(pd.DataFrame(rows, columns=columns).assign(cluster="a"), 5)
    assert list(best["gene"]) == ["hormone in the soup", "specific", "ribosomal", "chance"]


def test_groups_and_numbers_as_labels(counts):
    counts.obs["number"] = counts.obs["cell_type"].cat.codes.astype(int) * 5
    everything = se.tl.markers(counts, "number")
    assert list(everything["cluster"].cat.categories) == ["0", "5", "10", "15"]
    one = se.tl.markers(counts, "number", groups=10)
    pd.testing.assert_frame_equal(by_name(one), by_name(everything).loc[["10"]])


def test_symbols_may_repeat_or_be_missing(counts):
    counts.var["symbol"] = [None, *["SAME"] * (counts.n_vars - 1)]
    table = se.tl.markers(counts, "cell_type", gene_symbols="symbol", min_share=0)
    plain = se.tl.markers(counts, "cell_type", min_share=0)
    assert set(table["gene"]) == {"SAME", counts.var_names[0]}
    assert list(table["gene_id"]) == list(plain["gene"])


def test_unlabelled_cells_are_left_out_and_lone_cells_skipped(counts, caplog):
    labels = counts.obs["cell_type"].cat.add_categories(["lone", "unused"])
    labels.iloc[:20], labels.iloc[20] = np.nan, "lone"
    counts.obs["labels"] = labels
    table = se.tl.markers(counts, "labels")
    assert table["cluster"].nunique() == 4
    assert "lone" in caplog.text
    pd.testing.assert_frame_equal(table, se.tl.markers(counts[20:], "labels"))


def test_masked_and_absent_genes_are_not_tested(counts):
    values = counts.X.toarray()
    values[:, 100] = 0
    counts.X = values
    table = se.tl.markers(counts, "cell_type", mask_var=np.arange(counts.n_vars) >= 100)
    assert set(table["gene"]) <= set(counts.var_names[101:])
    assert np.isfinite(table.select_dtypes("number")).all(axis=None)


def test_scaled_values_are_ranked_without_fold_changes(counts, caplog):
    expected = se.tl.markers(counts, "cell_type").groupby("cluster", observed=True).head(1)
    values = logged(counts).X.toarray()
    counts.X = values - values.mean(axis=0)
    table = se.tl.markers(counts, "cell_type")
    assert list(table.groupby("cluster", observed=True).head(1)["gene"]) == list(expected["gene"])
    assert table[["log2_fold_change", "share_in"]].isna().all(axis=None)
    assert "`layer`" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groupby": "nothing"}, "no column 'nothing'"),
        ({"groupby": "one"}, "need 2 to"),
        ({"groupby": "measured"}, "measurements"),
        ({"groups": ["nobody"]}, "nobody"),
        ({"reference": "nobody"}, "reference"),
        ({"gene_symbols": "nothing"}, "gene_symbols"),
        ({"method": "logreg"}, "method must be"),
        ({"min_share": 2}, "min_share"),
    ],
)
def test_wrong_arguments_are_named(counts, arguments, message):
    counts.obs["one"], counts.obs["measured"] = "a", np.linspace(0, 1, counts.n_obs)
    with pytest.raises((KeyError, ValueError), match=message):
        se.tl.markers(counts, **{"groupby": "cell_type", **arguments})


def test_the_matrix_that_was_clustered_is_read_by_default(counts):
    counts.layers["counts"] = counts.X
    counts.X = counts.X.toarray() - counts.X.toarray().mean(axis=0)
    se.tl.scefsc(counts, layer="counts")
    assert se.tl.markers(counts).equals(se.tl.markers(counts, layer="counts"))
    assert se.tl.summary(counts).equals(se.tl.summary(counts, layer="counts"))
