"""The nine base clusterers of scEFSC."""

from .base import Clusterer
from .cidr import cidr
from .monocle import monocle
from .pcareduce import pcareduce
from .phenograph import phenograph
from .raceid import raceid
from .sc3 import sc3
from .seurat import seurat
from .sharp import sharp
from .sincera import sincera

# The order is the authors', and settles ties in pruning.
PUBLISHED: dict[str, Clusterer] = {
    "sc3": Clusterer(sc3),
    "seurat": Clusterer(seurat, takes_count=False),
    "sharp": Clusterer(sharp, takes_count=False),
    "cidr": Clusterer(cidr, needs_counts=True),
    "sincera": Clusterer(sincera),
    "pcareduce": Clusterer(pcareduce),
    "phenograph": Clusterer(phenograph, takes_count=False),
    "monocle": Clusterer(monocle),
    "raceid": Clusterer(raceid, needs_counts=True),
}
