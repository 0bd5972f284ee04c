"""Write the result that later releases must still open. Rerun it only while the format is 1."""

from pathlib import Path

import scensemble as se

adata = se.datasets.simulate(45, 30, types=3, marker_share=0.25, marker_effect=5, depth=500)
adata.obs = adata.obs[["cell_type"]]
se.tl.scefsc(adata, 3, transforms="log", selectors="excess", n_pcs=10, n_neighbors=5)
adata.write_h5ad(Path(__file__).with_name("format_1.h5ad"))
