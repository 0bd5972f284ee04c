"""The path that `tl.scefsc` and `tl.grace` share: read, run, write."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from anndata import AnnData

from .._anndata.read import as_names, read_batches, read_embeddings, read_expression
from .._anndata.restriction import read_restriction
from .._anndata.slots import check_target, target_object, write_slots
from .._anndata.write import prepare_slots
from .._flow.checks import check_count, check_parts, needs_counts
from .._flow.inputs import EmbeddingInput, GeneInput, Input
from .._flow.result import Result
from .._logging import logger
from .._recipe import Settings, as_record, name_of
from .._runtime import resources
from .._types import Seed


def run_tool(
    tool: str,
    flow: Callable[..., Result],
    preset: str,
    recipe: Settings,
    *,
    adata: AnnData,
    n_clusters: int | None,
    layer: str | None,
    use_raw: bool,
    values: str,
    mask_var: Any,
    feature_types: str | Sequence[str],
    use_rep: str | Sequence[str] | None,
    batch_key: str | Sequence[str] | None,
    restrict_to: tuple[str, Sequence[str]] | None,
    key_added: str | None,
    copy: bool,
    rng: Seed,
    device: str,
    n_jobs: int | None,
    ensemble: str | None = None,
) -> AnnData | None:
    key = default_key(tool, restrict_to) if key_added is None else key_added
    check_target(adata, key, copy)
    check_parts(recipe)
    n_clusters = check_count(n_clusters)
    restriction = read_restriction(adata, restrict_to)
    use_rep = as_names(use_rep)
    if use_rep and (layer is not None or use_raw or mask_var is not None):
        raise ValueError("use_rep reads no genes, so it cannot go with layer, use_raw or mask_var.")
    batches = read_batches(adata, batch_key)
    generator = as_generator(rng)

    with resources(n_jobs, device):
        data: Input
        if use_rep:
            data, values = EmbeddingInput(read_embeddings(adata, use_rep), batches), "embedding"
        else:
            expression = read_expression(
                adata,
                layer=layer,
                use_raw=use_raw,
                values=values,
                mask_var=mask_var,
                feature_types=feature_types,
            )
            data, values = GeneInput(expression, batches), expression.scale
        if values in ("embedding", "scaled"):
            recipe = _without_count_members(recipe, values)
        mask = np.ones(adata.n_obs, bool) if restriction is None else restriction.groups < 0
        result = flow(data, mask, recipe, n_clusters, generator)
        params = as_record(recipe) | {
            "preset": preset,
            "n_clusters": n_clusters,
            "layer": layer,
            "use_raw": bool(use_raw),
            "values": values,
            "mask_var": mask_var if mask_var is None or isinstance(mask_var, str) else "an array",
            "feature_types": as_names(feature_types),
            "input_rep": use_rep or None,
            "batch_key": as_names(batch_key) or None,
            "ensemble": ensemble,
            "rng": int(rng) if isinstance(rng, int | np.integer) and rng < 2**63 else None,
            "device": str(device),
        }
        slots, record = prepare_slots(
            adata, result, tool=tool, key=key, params=params, restriction=restriction
        )
    target = target_object(adata, copy)
    write_slots(target, key, slots, record)
    logger.info(
        "Found %d clusters among %s cells, as %r.", result.n_clusters, f"{mask.sum():,}", key
    )
    return target if copy else None


def default_key(tool: str, restrict_to: object) -> str:
    """As in `sc.tl.leiden`, a restricted run leaves the result that it refines alone."""
    return tool if restrict_to is None else f"{tool}_R"


def as_generator(rng: Seed) -> np.random.Generator:
    """A generator that can spawn, and that follows the state of one that the user passed."""
    return np.random.default_rng(np.random.default_rng(rng).integers(2**63, size=2))


def _without_count_members(recipe: Settings, values: str) -> Settings:
    dropped = [name_of(part) for part in recipe.clusterers if needs_counts(part)]
    valid = tuple(part for part in recipe.clusterers if not needs_counts(part))
    if not valid:
        raise ValueError(
            f"{dropped} need counts, but the input was read as {values!r}. "
            "Point `layer` at the counts."
        )
    if dropped:
        logger.warning("Leaving out %s, which need counts. `layer` can point at them.", dropped)
    return replace(recipe, clusterers=valid)
