import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import stats

import scensemble as se


@pytest.fixture
def cells():
    """Group c is shallow and damaged, and group b comes from one donor."""
    rng = np.random.default_rng(0)
    group = np.repeat(["a", "b", "c"], [100, 60, 40])
    counts = rng.poisson(np.where(group == "c", 0.3, 3)[:, None], (200, 50))
    counts[:, 0] = np.where(group == "c", 30, 3)
    obs = {
        "group": group,
        "donor": np.where(group == "b", "d2", rng.choice(["d0", "d1", "d2"], 200)),
        "doublet": rng.integers(0, 10, 200) / 10,
    }
    return AnnData(
        counts,
        obs=pd.DataFrame(obs).rename(index=str),
        var=pd.DataFrame(index=["mt-Co1", *(f"G{i}" for i in range(49))]),
    )


def test_sizes_and_depth_are_those_of_the_matrix(cells):
    table = se.tl.summary(cells, "group")
    assert table["n_cells"].to_dict() == {"a": 100, "b": 60, "c": 40}
    last = cells.X[160:]
    assert table.loc["c", "counts_median"] == np.median(last.sum(axis=1))
    assert table.loc["c", "genes_median"] == np.median((last > 0).sum(axis=1))
    assert table.loc["c", "mito_share_median"] == pytest.approx(np.median(30 / last.sum(axis=1)))
    assert "stability" not in table


def test_a_donor_and_low_depth_are_flagged(cells):
    table = se.tl.summary(cells, "group", covariates=["donor", "doublet"])
    assert table["flags"].to_dict() == {
        "a": "",
        "b": "100% donor d2",
        "c": "low counts; low genes; high mito_share",
    }
    others = cells.obs[cells.obs["group"] != "b"]
    assert table.loc["b", "donor_share_out"] == pytest.approx((others["donor"] == "d2").mean())


def test_auc_is_that_of_the_rank_test_without_missing_values(cells):
    cells.obs.loc[["3", "150"], "doublet"] = np.nan
    cells.obs.loc[["5", "190"], "group"] = None
    known = cells.obs.dropna()
    inside, outside = (known["doublet"][(known["group"] == "b") == side] for side in (True, False))
    expected = stats.mannwhitneyu(inside, outside).statistic / (len(inside) * len(outside))
    table = se.tl.summary(cells, "group", covariates="doublet")
    assert table.loc["b", "doublet_auc"] == pytest.approx(expected)


def test_one_cluster_or_one_donor_raises_no_flag(cells):
    cells.obs["same"] = "all"
    assert se.tl.summary(cells, "same", covariates="donor")["flags"].tolist() == [""]
    assert se.tl.summary(cells, "group", covariates="same").loc["a", "flags"] == ""


def test_columns_that_the_values_cannot_give_are_left_out(cells):
    cells.X = np.log1p(cells.X)
    assert {"genes_median", "counts_median"} & set(se.tl.summary(cells, "group")) == {
        "genes_median"
    }
    for matrix in (cells.X - 1, None):
        cells.X = matrix
        assert list(se.tl.summary(cells, "group")) == ["n_cells", "share", "flags"]


def test_a_result_adds_stability_confidence_and_its_batches():
    adata = se.datasets.simulate(150, 300, types=3, n_batches=2)
    adata.obs["batch"] = adata.obs["batch"].cat.codes
    se.tl.scefsc(adata, 3, batch_key="batch")
    table = se.tl.summary(adata)
    stored = adata.uns["scefsc"]["stability"]["stability"]
    assert table["stability"].tolist() == stored.tolist()
    assert set(table["batch_top"]) <= {"0", "1"}
    subset = adata[adata.obs["scefsc"] != "0"]
    pd.testing.assert_series_equal(se.tl.summary(subset)["confidence"], table["confidence"][1:])


def test_an_unknown_covariate_is_named(cells):
    with pytest.raises(KeyError, match=r"covariates: .*'sex'"):
        se.tl.summary(cells, "group", covariates="sex")
