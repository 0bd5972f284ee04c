"""The settings of an ensemble, and the presets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar, get_origin

import numpy as np

MAX_SKETCH = 20_000
# Scanpy would take "n_pcs" in a record for the components of the graph.
_STORED_N_PCS = "member_n_pcs"


def check_choice(argument: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{argument} must be one of {list(choices)}, not {value!r}.")


def check_range(argument: str, value: float, lowest: float, highest: float) -> None:
    if not lowest <= value <= highest:
        raise ValueError(f"{argument} must be from {lowest:,} to {highest:,}, not {value!r}.")


@dataclass(frozen=True)
class Recipe:
    """`tl.scefsc` documents each field. The defaults are those of ``preset="default"``."""

    transforms: tuple[str, ...] = ("log", "log_cpm", "scaled", "sqrt")
    selectors: tuple[str, ...] = ("excess", "smoothness")
    n_genes: tuple[float, ...] = (2000,)
    min_detected: float = 0.0
    nkae_genes: int = 0
    clusterers: tuple[str | Callable[..., Any], ...] = ("leiden", "average")
    n_pcs: tuple[int, ...] = (10, 25)
    resolutions: tuple[float, ...] = (0.15, 0.4, 1.0)
    flavor: str = "igraph"
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    prune: float = 0.0
    consensus: str = "average"
    split: bool = True
    sketch_size: int = 5000
    n_neighbors: int = 15

    def __post_init__(self) -> None:
        check_choice("flavor", self.flavor, ("igraph", "leidenalg"))
        check_choice("consensus", self.consensus, ("average", "wmetac"))
        for name in ("transforms", "selectors", "clusterers"):
            if not getattr(self, name):
                raise ValueError(f"{name} must name at least one.")
        for name in ("n_genes", "n_pcs", "resolutions"):
            if not getattr(self, name) or not min(getattr(self, name)) > 0:
                raise ValueError(f"{name} must be above 0, not {getattr(self, name)}.")
        check_range("min_detected", self.min_detected, 0, 1)
        check_range("prune", self.prune, 0, 1)
        check_range("nkae_genes", self.nkae_genes, 0, np.inf)
        check_range("sketch_size", self.sketch_size, 20, MAX_SKETCH)
        check_range("n_neighbors", self.n_neighbors, 2, 200)


SCEFSC_PRESETS = {
    "default": Recipe(),
    "paper": Recipe(
        transforms=("log2",),
        selectors=("all", "laplacian", "variance", "spec", "mcfs"),
        min_detected=0.02,
        nkae_genes=5000,
        clusterers=(
            *("sc3", "seurat", "sharp", "cidr", "sincera"),
            *("pcareduce", "phenograph", "monocle", "raceid"),
        ),
        prune=2 / 9,
        consensus="wmetac",
        split=False,
        sketch_size=2500,
    ),
}

Settings = TypeVar("Settings", bound=Recipe)


def resolve(
    preset: str | Mapping[str, Any], presets: Mapping[str, Settings], arguments: dict[str, Any]
) -> tuple[str, Settings]:
    """The name of the preset, and its settings. Overrides are taken out of `arguments`."""
    given: Mapping[str, Any] = preset if isinstance(preset, Mapping) else {"preset": preset}
    stored = dict(given.get("params", given))
    if _STORED_N_PCS in stored:
        stored["n_pcs"] = stored.pop(_STORED_N_PCS)
    name = stored.get("preset", "default")
    check_choice("preset", name, tuple(presets))
    base = presets[name]
    known = {setting.name: setting.type for setting in fields(base)}
    unknown = set(stored) - set(known) - {"preset"}
    # A stored record also tells what was read, which is no part of the recipe.
    if unknown and "use_rep" not in stored:
        raise ValueError(f"preset has unknown settings {sorted(unknown)}. Use {sorted(known)}.")
    changes = {key: value for key, value in stored.items() if key in known}
    overrides = {key: arguments.pop(key, None) for key in known}
    changes |= {key: value for key, value in overrides.items() if value is not None}
    for key, value in changes.items():
        # Files give lists back as arrays, and numbers as NumPy's.
        value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        if get_origin(known[key]) is tuple:
            value = tuple(value) if isinstance(value, list | tuple | range) else (value,)
        changes[key] = value
    return name, replace(base, **changes)


def as_record(recipe: Recipe) -> dict[str, Any]:
    """The settings in a form that h5ad and zarr can hold. A function is kept by its name."""

    def storable(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: storable(inner) for key, inner in value.items() if inner is not None}
        if isinstance(value, tuple | list):
            return [storable(item) for item in value]
        return name_of(value) if callable(value) else value

    record = {setting.name: storable(getattr(recipe, setting.name)) for setting in fields(recipe)}
    record[_STORED_N_PCS] = record.pop("n_pcs")
    return record


def name_of(part: str | Callable[..., Any]) -> str:
    return part if isinstance(part, str) else getattr(part, "__name__", type(part).__name__)
