"""Which matrix is read, and as what."""

import logging

import numpy as np
import pytest
from anndata import AnnData
from support import LIGHT, METHODS, agreement, contents, normalised, scefsc, simulate

import scensemble as se
from scensemble._anndata.read import read_expression

COUNTS = simulate(200, 600, depth=1500).X.toarray()
SHALLOW = np.minimum(simulate(200, 600, depth=100).X.toarray(), 20)
PANEL = np.minimum(simulate(200, 18, depth=60).X.toarray(), 15)
NOISE = np.random.default_rng(0).random(COUNTS.shape)
FACTORS = np.exp(NOISE[:, :1] - 0.5)
LOGS = np.log1p(normalised(COUNTS))
Z_SCORES = (LOGS - LOGS.mean(axis=0)) / (LOGS.std(axis=0) + 1e-9)


def without_ambient(values):
    return np.maximum(values - 0.08 * np.outer(values.sum(1), values.sum(0) / values.sum()), 0)


def with_shared_reads(values):
    return values * np.minimum(1, NOISE / 0.3)


LINEAR = {
    "counts": COUNTS,
    "binary": np.minimum(COUNTS, 1),
    "cpm": normalised(COUNTS, 1e6),
    "proportions": normalised(COUNTS, 1),
    "some proportions": normalised(COUNTS, 1)[:, :100],
    "ambient removed": without_ambient(SHALLOW),
    "shared reads": with_shared_reads(SHALLOW),
    "panel by size factors": PANEL / FACTORS,
}
LOGGED = {
    "to 10,000": (normalised(COUNTS), np.e),
    "to the median": (normalised(SHALLOW, 100), np.e),
    "base 2": (normalised(COUNTS), 2),
    "base 10": (normalised(COUNTS, 1e6), 10),
    "some genes": (normalised(COUNTS)[:, :60], np.e),
    "some genes, base 2": (normalised(COUNTS)[:, :60], 2),
    "size factors, base 2": (COUNTS / FACTORS, 2),
    "not normalised": (COUNTS, 2),
    "panel": (PANEL / FACTORS, 2),
    "shared reads": (with_shared_reads(SHALLOW), 2),
    "ambient removed, some genes": (normalised(without_ambient(COUNTS))[:, :300], np.e),
}


def read(matrix, **arguments):
    expression = read_expression(AnnData(matrix.astype(np.float32)), **arguments)
    return expression.scale, expression.take(np.arange(len(matrix))).toarray()


@pytest.mark.parametrize("form", LINEAR)
def test_linear_units_are_read_as_they_are(form):
    scale, values = read(LINEAR[form])
    assert scale == "counts"
    np.testing.assert_allclose(values, LINEAR[form], rtol=1e-6)


@pytest.mark.parametrize("form", LOGGED)
def test_logs_are_undone_in_their_base(form):
    linear, base = LOGGED[form]
    scale, values = read(np.log1p(linear) / np.log(base))
    assert scale == "log"
    np.testing.assert_allclose(values, linear, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("decimals", [1, 2, 3])
def test_rounded_logs_are_not_taken_for_counts(decimals):
    assert read(LOGS[:, :200].round(decimals))[0] == "log"


@pytest.mark.parametrize("scaled", [Z_SCORES, LOGS / (LOGS.std(axis=0) + 1e-9)], ids=["z", "sd"])
def test_scaled_values_are_left_alone(scaled):
    scale, values = read(scaled)
    assert scale == "scaled"
    np.testing.assert_allclose(values, scaled, rtol=1e-6)


def test_an_unclear_scale_asks_and_the_answer_is_taken():
    unclear = np.minimum(SHALLOW * (0.2 + NOISE), 25)
    with pytest.raises(ValueError, match="values='counts' or values='log'"):
        read(unclear)
    assert read(unclear, values="counts")[0] == "counts"


def test_logged_input_gives_the_clusters_of_its_counts(any_preset, counts, caplog):
    counts.X = np.log1p(normalised(counts.X.toarray()))
    with caplog.at_level(logging.INFO, "scensemble"):
        assert agreement(any_preset(counts), counts.obs["cell_type"]) > 0.9
    assert counts.uns[any_preset.key]["params"]["values"] == "log"
    assert "Reading .X as 'log'." in caplog.messages


def test_gene_scores_log_only_once(counts):
    logged = AnnData(np.log1p(counts.X.toarray()))
    for adata in (counts, logged):
        se.pp.select_genes(adata)
    np.testing.assert_allclose(logged.var["variance"], counts.var["variance"], rtol=1e-4)


def test_scaled_input_gets_the_members_that_are_valid_on_it(any_preset, counts):
    logs = np.log1p(normalised(counts.X.toarray()))
    counts.X = (logs - logs.mean(axis=0)) / (logs.std(axis=0) + 1e-9)
    assert agreement(any_preset(counts, 3), counts.obs["cell_type"]) > 0.9
    record = counts.uns[any_preset.key]
    assert record["params"]["values"] == "scaled"
    assert not record["members"]["clusterer"].isin(["cidr", "raceid"]).any()


def test_a_step_that_needs_counts_points_to_layer():
    with pytest.raises(ValueError, match="`layer`"):
        scefsc(AnnData(Z_SCORES), clusterers=["cidr"])


@pytest.mark.parametrize(
    ("matrix", "values", "message"),
    [(Z_SCORES, "counts", "negative"), (Z_SCORES, "log", "negative"), (COUNTS, "log", "too large")],
)
def test_an_impossible_override_is_refused(matrix, values, message):
    with pytest.raises(ValueError, match=message):
        read(matrix, values=values)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e300])
@pytest.mark.parametrize("tool", [se.tl.scefsc, se.tl.grace, se.pp.select_genes, se.pp.nkae])
def test_values_that_are_not_finite_are_counted(counts, tool, bad, small_blocks):
    counts.layers["broken"] = counts.X.astype(np.float64)
    counts.layers["broken"].data[[0, 7, -1]] = bad
    with pytest.raises(ValueError, match=r"\.layers\['broken'\] holds 3 NaN or infinite"):
        tool(counts, layer="broken")
    assert not counts.uns


def test_only_the_named_matrix_is_read_and_judged(method, counts):
    expected = method(counts.copy())
    counts.layers["counts"] = counts.X.copy()
    counts.X.data[:] = np.nan
    counts.raw = counts
    counts.uns["log1p"] = {"base": None}
    assert (method(counts, layer="counts") == expected).all()
    assert counts.uns[method.key]["params"]["values"] == "counts"


def test_raw_may_hold_other_genes(method, counts):
    whole = counts.copy()
    expected = method(whole, n_genes=50)
    counts.raw = counts
    few = counts[:, ::-3].copy()
    assert (method(few, use_raw=True, n_genes=50) == expected).all()
    assert few.var.equals(whole.var.loc[few.var_names])


@pytest.mark.parametrize("step", [-1, -3])
def test_a_mask_of_var_finds_its_genes_in_raw(counts, step):
    counts.raw = counts
    adata = counts[:, ::step].copy()
    adata.var["wanted"] = np.arange(adata.n_vars) < 40
    scefsc(adata, use_raw=True, mask_var="wanted")
    used = np.concatenate(list(adata.uns["scefsc"]["view_genes"].values()))
    assert set(used) <= set(adata.var_names[:40])


def test_masked_genes_still_count_in_the_totals(counts):
    mask = np.arange(counts.n_vars) >= 50
    masked = se.pp.select_genes(counts, transform="log", mask_var=mask, copy=True).var
    whole = se.pp.select_genes(counts, transform="log", copy=True).var
    np.testing.assert_allclose(masked["variance"][mask], whole["variance"][mask], rtol=1e-5)
    assert not masked["variance_selected"][~mask].any()


def test_highly_variable_is_not_used_unasked(counts):
    counts.var["highly_variable"] = np.arange(counts.n_vars) < 10
    scefsc(counts)
    assert counts.var["scefsc_selected"].sum() > 10


@pytest.fixture
def with_antibodies(counts):
    """The antibodies tell even cells from odd ones, and dwarf the genes."""
    rng = np.random.default_rng(0)
    pattern = (np.arange(counts.n_obs)[:, None] + np.arange(12)) % 2
    adata = AnnData(np.hstack([counts.X.toarray(), rng.poisson(50 + 5000 * pattern)]))
    adata.var["feature_types"] = ["Gene Expression"] * counts.n_vars + ["Antibody Capture"] * 12
    return adata


def test_only_gene_expression_is_read_unasked(method, counts, with_antibodies):
    assert (method(with_antibodies, 8) == method(counts, 8)).all()
    se.pp.select_genes(with_antibodies)
    assert not with_antibodies.var["variance_selected"].iloc[-12:].any()


def test_other_features_can_be_clustered_and_transferred(with_antibodies):
    new = with_antibodies.copy()
    labels = scefsc(with_antibodies, 2, feature_types="Antibody Capture")
    assert agreement(labels, np.arange(len(labels)) % 2) == 1
    se.tl.transfer(new, with_antibodies)
    assert (new.obs["scefsc"] == labels).all()


def test_an_embedding_is_all_that_is_read(any_preset, counts):
    codes = counts.obs["cell_type"].cat.codes.to_numpy()
    rng = np.random.default_rng(0)
    points = rng.normal(0, 5, (3, 20))[codes] + rng.normal(size=(len(codes), 20))
    adata = AnnData(obs=counts.obs, obsm={"latent": points})
    before = contents(adata)["obsm"]["latent"]
    assert agreement(any_preset(adata, use_rep="latent"), codes) > 0.9
    assert contents(adata)["obsm"]["latent"] == before


def test_embeddings_of_any_kind_are_each_a_view(counts):
    counts.obsm["table"] = counts.to_df().iloc[:, :30]
    counts.obsm["sparse"] = counts.X[:, 30:60]
    se.tl.scefsc(counts, 3, use_rep=np.array(["table", "sparse", "X"]), **LIGHT)
    assert set(counts.uns["scefsc"]["members"]["view"]) == {"table", "sparse", "X"}


def test_a_filter_that_would_remove_every_gene_is_skipped(counts):
    counts.X = counts.X.toarray() * (np.arange(counts.n_obs)[:, None] % 5 != np.arange(200) % 5)
    scefsc(counts, min_detected=1)
    assert counts.uns["scefsc"]["gene_filter_skipped"]
    assert counts.var["scefsc_selected"].any()


def test_a_matrix_without_zeros_keeps_its_genes(counts):
    counts.X = counts.X.toarray() + 1
    assert agreement(METHODS["scefsc-paper"](counts), counts.obs["cell_type"]) > 0.9
