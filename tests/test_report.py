import base64
import re
from html.parser import HTMLParser

import matplotlib as mpl
import pytest
from matplotlib import pyplot as plt

import scensemble as se
from scensemble._report.methods import describe_method

mpl.use("agg")

MARKUP = '<i onclick="x">T & NK</i>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def adata():
    cells = se.datasets.simulate(120, 300, types=3)
    cells.layers["counts"], cells.X = cells.X, None
    cells.var_names = [f"<u>G{i}" for i in range(cells.n_vars)]
    cells.obs["<em>donor"] = ["<b>one", "<b>two"] * 60
    se.tl.scefsc(cells, 3, layer="counts")
    se.tl.relabel(cells, {"0": MARKUP}, key="scefsc", key_added="named")
    return cells


@pytest.fixture(scope="module")
def page(adata, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "page.html"
    se.report(adata, path, "named", title="</title><s>Mäuse", covariates="<em>donor")
    return Page(path)


def test_the_page_is_self_contained(page):
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert len(sources) == 6
    for source in sources:
        assert base64.b64decode(source.removeprefix("data:image/png;base64,"))[1:4] == b"PNG"
    assert not {"script", "link"} & {tag for tag, _ in page.tags}
    assert not plt.get_fignums()


def test_names_stay_text(page):
    assert not {"i", "u", "b", "em", "s"} & {tag for tag, _ in page.tags}
    for name in (MARKUP, "</title><s>Mäuse", "<em>donor", "<b>"):
        assert name in page.text


def test_markers_come_from_the_clustered_layer(adata, page):
    markers = se.tl.markers(adata, "named", layer="counts")
    for gene in markers.groupby("cluster", observed=True).head(1)["gene"]:
        assert re.search(rf"{gene}\b", page.text)


def test_the_page_gives_its_method_and_its_limits(page):
    for words in (
        "cannot confirm the clusters",
        "prove nothing",
        "adapted from scEFSC",
        "doi:10.1016/j.csbj.2022.04.023",
        f"scensemble {se.__version__}",
        "layer = counts",
        "Wilcoxon rank-sum test",
    ):
        assert words in page.text


def test_only_the_paper_preset_claims_the_published_method(adata):
    record = adata.uns["scefsc"]
    paper = {**record, "params": {**record["params"], "preset": "paper"}}
    paragraph = describe_method(paper, "scefsc", None, 120).paragraph
    assert "implementation of scEFSC" in paragraph
    assert "adapted" not in paragraph
    assert "3 clusters; the number was set" in paragraph


def test_one_cluster_gets_a_page_and_a_file_is_replaced_only_if_asked(adata, tmp_path):
    one, path = adata[adata.obs["scefsc"] == "1"], tmp_path / "page.html"
    path.write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite"):
        se.report(one, path)
    assert path.read_text() == "mine"
    se.report(one, path, overwrite=True)
    assert "There are no markers" in Page(path).text
    assert list(tmp_path.iterdir()) == [path]


def test_the_paragraph_tells_of_a_restriction_a_subset_and_a_stored_ensemble(clustered):
    se.tl.scefsc(clustered, 2, restrict_to=("scefsc", ["0"]))
    paragraph = describe_method(clustered.uns["scefsc_R"], "scefsc_R", None, 90).paragraph
    assert (
        "clustered again: 0." in paragraph and "2 clusters within those groups, and 4" in paragraph
    )
    assert "90 of the 150 cells" in paragraph
    se.tl.grace(clustered, ensemble="scefsc", n_steps=5)
    method = describe_method(clustered.uns["grace"], "grace", None, 150, "scefsc")
    assert len(method.references) == 2 and "150 cells" not in method.paragraph
