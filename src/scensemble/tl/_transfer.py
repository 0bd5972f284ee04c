"""Labels for new cells, from a stored result."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from anndata import AnnData

from .._anndata.levels import describe_cells, stored_level
from .._anndata.read import (
    as_names,
    gene_table,
    match_genes,
    read_batches,
    read_embeddings,
    read_expression,
)
from .._anndata.slots import (
    check_target,
    level_slots,
    stored_record,
    target_object,
    write_slots,
)
from .._flow.extension import Sketch
from .._flow.inputs import EmbeddingInput, project
from .._flow.transfer import align_to_sketch, label_new_cells
from .._logging import logger
from .._matrix.expression import Expression
from .._numeric.neighbors import unit_rows
from .._runtime import resources
from .._types import Array
from .._views.projection import Projection
from ._docs import with_shared_docs

_LEAST_SHARED_GENES = 0.5


@with_shared_docs
def transfer(
    adata: AnnData,
    reference: AnnData,
    *,
    key: str = "scefsc",
    layer: str | None = None,
    use_raw: bool = False,
    values: str = "auto",
    batch_key: str | Sequence[str] | None = None,
    key_added: str | None = None,
    copy: bool = False,
    device: str = "cpu",
    n_jobs: int | None = None,
) -> AnnData | None:
    """Label new cells with the clusters of a reference.

    Cells are placed as the cells outside the reference's sketch were. One that lies much further
    from the reference than its cells do from each other gets a low confidence.

    Parameters
    ----------
    adata
        The new cells. Genes are matched by name, and half of the model's must be there. If the
        reference was clustered on `use_rep`, the same `.obsm` keys are read instead.
    reference
        The object that holds the result. Only `.uns` is read.
    key
        The result of `tl.scefsc` or `tl.grace`, or a `tl.cut` or `tl.relabel` of one.
    {matrix}
    batch_key
        `.obs` columns of `adata`. Each batch, even if there is only one, is first moved onto
        the reference.
    key_added
        The key to write; `f"{key}_transfer"` if `adata` has a result under `key`, else `key`.
    copy, device, n_jobs
        As in `tl.scefsc`.

    Returns
    -------
    AnnData or None
        The copy, if `copy=True`. Writes `.obs[key_added]`, `.obs[key_added + "_confidence"]` and
        `.obsm[key_added + "_membership"]`.
    """
    record = stored_record(reference, key)
    if "model" not in record:
        raise ValueError(f"{key!r} is a consensus of labels, which cannot place new cells.")
    if key_added is None:
        key_added = f"{key}_transfer" if key in adata.uns else key
    check_target(adata, key_added, copy)
    model, level = record["model"], stored_level(record)
    sketch = Sketch(*(np.asarray(model[name]) for name in Sketch._fields))
    batches = read_batches(adata, batch_key)
    with resources(n_jobs, device):
        if "use_rep" in model:
            features, filled = _joined_embeddings(adata, model), np.ones(adata.n_obs, bool)
        else:
            expression = read_expression(
                adata,
                layer=layer,
                use_raw=use_raw,
                values=values,
                feature_types=record["params"]["feature_types"],
            )
            names = gene_table(adata, use_raw).index
            features = project(expression, _matched_projection(expression, names, model))
            filled = expression.fingerprints != 0
        points = unit_rows(features) if model["by_angle"] else features
        if as_names(batch_key):
            points = align_to_sketch(points, batches, filled, sketch, bool(model["by_angle"]))
        leaf, partitions, familiarity = label_new_cells(
            points, filled, sketch, model["spacing"], level.of_leaf
        )
        partitions = partitions.astype(np.promote_types(partitions.dtype, np.uint16))
        partitions[~filled] = record["members"]["n_clusters"].to_numpy()
        cells = describe_cells(record, level, leaf, partitions)
    cells = cells._replace(confidence=cells.confidence * familiarity)
    target = target_object(adata, copy)
    write_slots(target, key_added, level_slots(adata, key_added, level, cells), None)
    return target if copy else None


def _joined_embeddings(adata: AnnData, model: Mapping[str, Any]) -> Array:
    embeddings = read_embeddings(adata, [str(name) for name in model["use_rep"]])
    for (name, points), width in zip(embeddings.items(), model["widths"], strict=True):
        if points.shape[1] != width:
            raise ValueError(
                f".obsm[{name!r}] has {points.shape[1]} columns, but the reference's had {width}."
            )
    return EmbeddingInput(embeddings, None).joined(model["scales"])


def _matched_projection(
    expression: Expression, names: Sequence[str], model: Mapping[str, Any]
) -> Projection:
    was_scaled, is_scaled = model["target"] == 0, expression.scale == "scaled"
    if was_scaled != is_scaled:
        raise ValueError(
            f"The reference was clustered on {'scaled values' if was_scaled else 'counts'}, but "
            f"{expression.name} holds {expression.scale} values. Point `layer` at the same kind."
        )
    positions = match_genes(model["gene_names"], names)[model["genes"]]
    found = positions >= 0
    if found.mean() < _LEAST_SHARED_GENES:
        raise ValueError(
            f"Only {found.sum()} of the reference's {len(found)} genes are in the new data. Its "
            f"names look like {list(model['gene_names'][:3])}, and the new ones like "
            f"{list(names[:3])}."
        )
    if not found.all():
        logger.warning("%d of the reference's %d genes are missing.", (~found).sum(), len(found))
    # A missing gene counts as average, not as silent.
    weights = np.asarray(model["weights"])[found]
    return Projection(positions[found], weights, model["mean"][found], float(model["target"]))
