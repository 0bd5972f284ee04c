"""Agreement with saved outputs of the original programs, where those lie beside the checkout."""

import runpy
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest

from scensemble._runtime import resources

ROOT = Path(__file__).parents[1]
DATA, REFERENCE = ROOT.parent / "shared" / "data", ROOT.parent / "shared" / "reference"
SMALL_SETS = ["goolam", "zheng_500"]

pytestmark = pytest.mark.skipif(not REFERENCE.is_dir(), reason="the originals' outputs are absent")


@pytest.fixture(scope="module")
def benchmark():
    with resources(1):
        yield SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks" / "reference.py")))


@pytest.mark.parametrize("name", [*SMALL_SETS, "baron_mouse"])
def test_wmetac_is_the_same(benchmark, name):
    differences = benchmark.wmetac_differences(REFERENCE, name)
    del differences["wMetaC labels, ties by number (cells)"]
    assert max(differences.values()) < 1e-10, differences


@pytest.mark.parametrize("name", SMALL_SETS)
def test_graph_scores_are_the_same(benchmark, name):
    differences = benchmark.selector_differences(DATA, REFERENCE, name)
    assert differences["Laplacian score"] < 1e-10
    assert differences["SPEC"] < 1e-10


@pytest.mark.parametrize("name", SMALL_SETS)
def test_clusterers_agree(benchmark, name):
    counts, types = benchmark.read_reference_input(DATA, REFERENCE, name)
    floors = dict.fromkeys(["sincera", "cidr", "raceid", "sc3", "seurat"], 0.9)
    floors |= {"sharp": 0.8, "phenograph": 0.8, "pcareduce": 0.6, "monocle": 0.4}
    for clusterer, floor in floors.items():
        ours = benchmark.our_labels(counts, types, name, clusterer, seeds=[0])
        theirs = benchmark.original_labels(REFERENCE, name, clusterer)
        assert benchmark.mean_ari(product(ours, theirs)) >= floor, clusterer
