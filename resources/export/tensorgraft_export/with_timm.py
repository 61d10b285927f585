"""Models of timm and torchvision."""

import difflib
from typing import Any
from unittest import mock

import torch

from .errors import Refusal, library
from .examples import SMALL_IMAGE, USUAL_IMAGE, first_convolution, sizes
from .folders import keys_of, loaded_model
from .model import Model, Request, parameters_without_memory, state_of, with_own_weights
from .stored import stand_ins


def unknown(package: Any, name: str, known: list[str]) -> Refusal:
    advice = "".join(f"; did you mean {one}?" for one in difflib.get_close_matches(name, known, 1, 0.7))
    return Refusal(f"{package.__name__} {package.__version__} has no such model{advice}")


def give_images(model: Model, shape: tuple[int, ...], is_fixed: bool, least: int = SMALL_IMAGE) -> None:
    small = (*shape[:-2], least, least)
    shapes = [shape] if is_fixed or max(shape[-2:]) <= least else [small, shape]
    model.examples = [model.named((torch.randn(1, *one),)) for one in shapes]
    model.takes_any_size = not is_fixed


def prepare(model: Model) -> None:
    """For a model of timm, however it was built."""
    config = model.module.pretrained_cfg
    channels, *size = config.get("input_size") or (3, USUAL_IMAGE, USUAL_IMAGE)
    # The config is that of the published weights, whatever the model was built for.
    own = next((found for one in model.module.modules() if (found := getattr(one, "img_size", None))), None)
    if (convolution := first_convolution(model.module)) and convolution.in_channels <= 4:
        channels = convolution.in_channels
    channels = getattr(model.module, "in_chans", channels)
    least = max(SMALL_IMAGE, *(config.get("min_input_size") or (0,)))
    give_images(model, (channels, *sizes(own or size)), bool(own or config.get("fixed_input_size")), least)


def open_named(request: Request, image_size: tuple[int, ...] | None = None) -> Model:
    timm = library("timm")
    name = request.name.partition(":")[2]
    if ":" not in name and not timm.is_model(name):
        raise unknown(timm, name, timm.list_models())
    module = timm.create_model(name, pretrained=request.needs_weights, img_size=image_size)
    model = with_own_weights(request.name, module, request.needs_weights)
    model.at_image_size = lambda size: open_named(request, size)
    prepare(model)
    return model


def open_folder(request: Request, image_size: tuple[int, ...] | None = None) -> Model:
    timm = library("timm")
    name = f"local-dir:{request.name}"
    state = None
    if request.keys is None or image_size:
        with parameters_without_memory():
            state = state_of(timm.create_model(name, img_size=image_size))
    loaded = stand_ins(keys_of(state) if state is not None else request.keys or [])
    reader = mock.patch("timm.models._builder.load_state_dict_from_path", return_value=loaded)
    with parameters_without_memory(), reader:
        module = timm.create_model(name, pretrained=True, img_size=image_size)
    model = loaded_model(request, module, state)
    model.at_image_size = lambda size: open_folder(request, size)
    prepare(model)
    return model


def open_torchvision(request: Request, image_size: tuple[int, ...] | None = None) -> Model:
    torchvision = library("torchvision")
    name = request.name.partition(":")[2]
    if name.lower() not in torchvision.models.list_models():
        raise unknown(torchvision, name, torchvision.models.list_models())
    builder = torchvision.models.get_model_builder(name)
    options: dict[str, Any] = {"image_size": image_size[0]} if image_size else {}
    if builder.__module__.split(".")[2] in ("segmentation", "detection"):
        options["weights_backbone"] = None
    module = builder(weights="DEFAULT" if request.needs_weights else None, **options)
    model = with_own_weights(request.name, module, request.needs_weights)
    size = getattr(module, "image_size", None)
    if size:
        model.at_image_size = lambda other: open_torchvision(request, other)
    frames = (16,) if ".video." in builder.__module__ else ()
    give_images(model, (3, *frames, *sizes(size or USUAL_IMAGE)), bool(size))
    return model
