"""Models of diffusers."""

import inspect
from pathlib import Path
from typing import Any

import torch

from .errors import Refusal, library
from .examples import TOKENS, first_convolution, sizes
from .folders import keys_of, loaded_model, read_json
from .model import Arguments, Model, Request, parameters_without_memory, state_of
from .stored import stand_ins

# Small, since the sines of a large step magnify the rounding of their frequencies.
TIMESTEP = 7
# Of the smallest feature map of a U-Net or an autoencoder.
BOTTOM = 4


def open_folder(request: Request) -> Model:
    diffusers = library("diffusers")
    config = read_json(Path(request.name, "config.json"))
    config.pop("quantization_config", None)
    kind = getattr(diffusers, config["_class_name"], None)
    if not (isinstance(kind, type) and issubclass(kind, diffusers.ModelMixin)):
        raise Refusal(
            f"diffusers {diffusers.__version__} has no model {config['_class_name']}; upgrade it, or load "
            "the model in a FILE.py:NAME"
        )
    with parameters_without_memory():
        module = kind.from_config(config)  # type: ignore[attr-defined]
    state = state_of(module) if request.keys is None else None
    loaded = stand_ins(keys_of(state) if state is not None else request.keys or [])
    module._fix_state_dict_keys_on_load(loaded)
    for key, wanted in module.state_dict().items():
        if key in loaded and loaded[key].shape != wanted.shape:
            raise Refusal(
                f"its files give {key} as {list(loaded[key].shape)}, and its config makes it "
                f"{list(wanted.shape)}"
            )
    module.load_state_dict(loaded, strict=False, assign=True)
    model = loaded_model(request, module, state)
    prepare(model)
    return model


def setting(config: Any, *names: str) -> Any:
    found = next((config[name] for name in names if config.get(name)), None)
    return found[0] if isinstance(found, list | tuple) else found


def sample_for(module: Any, is_packed: bool) -> torch.Tensor:
    config = module.config
    channels = setting(config, "in_channels", "input_channels", "audio_channels") or 3
    convolution = first_convolution(module)
    if is_packed or not convolution:
        return torch.randn(1, BOTTOM * BOTTOM, channels)
    rank = len(convolution.kernel_size)
    if levels := config.get("block_out_channels") or config.get("dim_mult"):
        size = (BOTTOM << (len(levels) - 1),) * rank
        size = (5, *size[1:]) if rank == 3 else size
    elif rank == 2 and config.get("sample_size") and not config.get("pos_embed_max_size"):
        size = sizes(config["sample_size"])
    else:
        size = tuple(BOTTOM * step for step in convolution.stride)
    return torch.randn(1, channels, *size)


def conditions_for(module: Any, taken: Any) -> Arguments:
    config = module.config
    found: Arguments = {"timestep": torch.tensor([TIMESTEP])}
    names = ("encoder_hid_dim", "caption_channels", "joint_attention_dim", "text_embed_dim", "text_dim")
    if width := setting(config, *names, "cross_attention_dim"):
        found["encoder_hidden_states"] = torch.randn(1, TOKENS, width)
    if width := config.get("pooled_projection_dim"):
        found["pooled_projections"] = torch.randn(1, width)
    if width := config.get("time_cond_proj_dim"):
        found["timestep_cond"] = torch.randn(1, width)

    labels, width = config.get("class_embed_type"), config.get("projection_class_embeddings_input_dim")
    if labels in ("projection", "simple_projection"):
        found["class_labels"] = torch.randn(1, width)
    elif labels == "identity":
        found["class_labels"] = torch.randn(1, module.time_embedding.linear_2.out_features)
    elif labels or config.get("num_class_embeds") or config.get("norm_type") == "ada_norm_zero":
        found["class_labels"] = torch.tensor([min(3, (config.get("num_class_embeds") or 4) - 1)])

    if config.get("addition_embed_type") == "text_time":
        count = min(6, (width - 1) // config["addition_time_embed_dim"])
        found["added_cond_kwargs"] = {
            "text_embeds": torch.randn(1, width - count * config["addition_time_embed_dim"]),
            "time_ids": torch.arange(1.0, count + 1)[None],
        }
    elif getattr(module, "use_additional_conditions", False):
        found["added_cond_kwargs"] = {
            "resolution": torch.tensor([[8.0, 9.0]]),
            "aspect_ratio": torch.ones(1, 1),
        }
    if "img_ids" in taken:
        axes = len(config["axes_dims_rope"])
        grid = torch.cartesian_prod(torch.arange(BOTTOM), torch.arange(BOTTOM)).float()
        found["img_ids"] = torch.nn.functional.pad(grid, (1, axes - 3))
        found["txt_ids"] = torch.zeros(TOKENS, axes)
        # Such a model multiplies both by 1000.
        found["timestep"] = torch.tensor([TIMESTEP / 1000])
        if config.get("guidance_embeds"):
            found["guidance"] = torch.tensor([3 / 1000])
    return {name: value for name, value in found.items() if name in taken}


def prepare(model: Model) -> None:
    module = model.module
    taken = inspect.signature(module.forward).parameters
    if "sample_posterior" in taken:
        # The decoder sees only the mean, which is half of what the encoder's last layer gives.
        model.finish = lambda output, arguments: {
            **output,
            "moments": module.encode(next(iter(arguments.values()))).latent_dist.parameters,
        }
    if not model.examples:
        sample = sample_for(module, "img_ids" in taken)
        model.examples = [{next(iter(taken)): sample, **conditions_for(module, taken)}]
        model.takes_any_size = "block_out_channels" in module.config
