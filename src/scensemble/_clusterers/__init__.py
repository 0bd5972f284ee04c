"""The clusterers that can be members of an ensemble."""

from .base import Clusterer
from .gene_draws import gene_draws
from .geometric import average, kmeans, ward
from .leiden import leiden
from .published import PUBLISHED

CLUSTERERS: dict[str, Clusterer] = {
    **PUBLISHED,
    "leiden": Clusterer(leiden, takes_count=False),
    "average": Clusterer(average),
    "ward": Clusterer(ward),
    "kmeans": Clusterer(kmeans),
    "gene_draws": Clusterer(gene_draws, takes_count=False),
}
