import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from scensemble import metrics

# Overlaps [[2, 2, 0], [0, 1, 1]]: 2 of 15 pairs are joined by both, 7 by types, 4 by clusters.
TRUTH = ["a", "a", "a", "a", "b", "b"]
LABELS = [0, 0, 1, 1, 1, 2]


def entropy(*sizes):
    shares = np.array(sizes) / sum(sizes)
    return -(shares * np.log(shares)).sum()


EXPECTED = {
    "ari": (2 - 28 / 15) / (11 / 2 - 28 / 15),
    "nmi": 2 - 2 * entropy(2, 2, 1, 1) / (entropy(4, 2) + entropy(2, 3, 1)),
    "pair_jaccard": 2 / 9,
    "purity": 5 / 6,
    "inverse_purity": 3 / 6,
    "best_f1": (4 / 6 + 2 / 3) / 2,
    "count_error": 1,
}


@pytest.mark.parametrize("name", EXPECTED)
def test_scores_match_their_formulas(name):
    assert getattr(metrics, name)(TRUTH, LABELS) == pytest.approx(EXPECTED[name])


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("labels", [[0, 0, 1, 2], [0, 0, 0, 0], [0, 1, 2, 3]])
def test_renaming_keeps_a_perfect_score(name, labels):
    renamed = [f"cluster {-label}" for label in labels]
    assert getattr(metrics, name)(labels, renamed) == pytest.approx(int(name != "count_error"))


@pytest.mark.parametrize("name", EXPECTED)
def test_missing_labels_and_unused_categories_are_ignored(name):
    truth = pd.Categorical(["c", None, *TRUTH], categories=["unused", "a", "b", "c"])
    labels = [np.nan, 7, *LABELS]
    assert getattr(metrics, name)(truth, labels) == pytest.approx(EXPECTED[name])


def test_labels_that_cannot_be_compared_are_refused():
    with pytest.raises(ValueError, match="6 cells"):
        metrics.ari(TRUTH, LABELS[1:])
    with pytest.raises(ValueError, match="No cell"):
        metrics.purity([None, "a"], [0, None])


def test_separability_scores_clusters_or_their_commonest_types():
    rng = np.random.default_rng(0)
    blob = np.arange(300) % 3
    points = rng.normal(size=(300, 2)) + 10 * blob[:, None]
    assert metrics.svm_separability(points, blob) == 1
    assert metrics.svm_separability(points, np.zeros(300)) == 1
    assert metrics.svm_separability(points, rng.permutation(blob), n_splits=3) < 0.5
    assert metrics.svm_separability(points, blob, truth=blob > 0) == 1
    assert metrics.svm_separability(points, blob > 0, truth=blob) == pytest.approx(2 / 3, abs=0.1)
    with pytest.raises(ValueError, match="a row for each"):
        metrics.svm_separability(points[1:], blob)


def test_compare_gives_a_row_for_each_key():
    obs = pd.DataFrame({"truth": TRUTH, "found": LABELS}, index=list("uvwxyz"))
    adata = AnnData(obs=obs, obsm={"X_line": np.array([[0.0], [0], [0], [0], [9], [9]])})
    table = metrics.compare(adata, ["found", "truth"], "truth")
    assert table.loc["found"].to_dict() == pytest.approx({"n_clusters": 3, **EXPECTED})
    assert table.loc["truth", "ari"] == 1
    table = metrics.compare(adata, "truth", "truth", use_rep="X_line")
    assert table["svm_separability"].to_dict() == {"truth": 1}
    with pytest.raises(KeyError, match="'leiden' is not in"):
        metrics.compare(adata, "leiden", "truth")
