"""The keywords that several functions share, and how they are told apart."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict

from ._model import Model
from ._types import Cast, Data, Path, PlanOptions, Source, Tensors
from ._weights import Weights


class ModelOptions(TypedDict, total=False):
    """How the functions open a model, which `Model` describes."""

    tensors: Tensors | None
    strict: bool
    cast: Cast
    weights: Weights | Iterable[Weights] | None
    base_dir: Path | None
    allowed_dir: Path | None
    resolve: Callable[[str], Data] | None


class Options(ModelOptions, PlanOptions, total=False):
    """Both kinds, as `plan` and `save` take them."""


class SessionOptions(ModelOptions, total=False):
    """With the keywords that InferenceSession has today. Any other is passed on too."""

    disabled_optimizers: Iterable[str]
    enable_fallback: bool
    read_config_from_model: bool


def require_known(options: Mapping[str, Any], kind: type) -> None:
    """Refuses a keyword that is no key of this TypedDict."""
    for keyword in options.keys() - kind.__annotations__.keys():
        known = ", ".join(kind.__annotations__)
        raise TypeError(f"unexpected keyword {keyword!r}; the options are {known}")


def split(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that open a model, and those that place its tensors."""
    require_known(options, Options)
    opening = {key: one for key, one in options.items() if key in ModelOptions.__annotations__}
    return opening, {key: one for key, one in options.items() if key not in opening}


def opened(
    model: Model | Source, options: Mapping[str, Any], make: Callable[..., Model] = Model
) -> Model:
    require_known(options, ModelOptions)
    if not isinstance(model, Model):
        return make(model, **options)
    for keyword in (key for key, value in options.items() if value is not None):
        raise ValueError(f"a Model does not change; pass {keyword} when you open it")
    return model
