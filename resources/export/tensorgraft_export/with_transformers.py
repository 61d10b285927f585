"""Models of transformers."""

import inspect
from pathlib import Path
from typing import Any

import torch

from .errors import Refusal, library
from .examples import DECODER_TOKENS, SMALL_IMAGE, TOKENS, USUAL_IMAGE, sizes, tokens
from .folders import keys_of, loaded_model, read_json
from .model import Arguments, Model, Request, parameters_without_memory
from .sentence_modules import sentence_embedding
from .stored import stand_ins
from .tensors import Tensors

# Beyond this many in all layers together, a loop takes minutes to export.
MOST_EXPERTS_IN_LOOPS = 512
# Enough frames for every element of a speech model's positional kernel to meet one.
AUDIO_SAMPLES = 24000
AUDIO_FRAMES = 97


def class_of(config: Any, request: Request) -> Any:
    transformers = library("transformers")
    name = (config.architectures or [""])[0]
    if request.trust_remote_code:
        own = {auto: to for auto, to in getattr(config, "auto_map", {}).items() if "Model" in auto}
        named = [to for to in own.values() if to.endswith(f".{name}")]
        if reference := next(iter(named), None if hasattr(transformers, name) else own.get("AutoModel")):
            load = library("transformers.dynamic_module_utils").get_class_from_dynamic_module
            return load(reference, request.name)
    found = getattr(transformers, name, None) if name else transformers.MODEL_MAPPING.get(type(config), None)
    found = found[0] if isinstance(found, tuple) else found
    if isinstance(found, type) and issubclass(found, transformers.PreTrainedModel):
        return found
    if getattr(config, "auto_map", None):
        raise needs_trust()
    raise Refusal(
        f"transformers {transformers.__version__} has no model {name or config.model_type}; upgrade it, or "
        "correct `architectures` in config.json"
    )


def needs_trust() -> Refusal:
    return Refusal("it is built by Python code that it brings along; read that, and give --trust-remote-code")


def configs_in(config: Any) -> list[Any]:
    inner = [
        one for one in vars(config).values() if isinstance(one, library("transformers").PretrainedConfig)
    ]
    return [config, *(found for one in inner for found in configs_in(one))]


def config_of(request: Request) -> Any:
    transformers = library("transformers")
    stated = read_json(Path(request.name, "config.json"))
    is_known = stated.get("model_type") in transformers.CONFIG_MAPPING
    if "auto_map" in stated and not is_known and not request.trust_remote_code:
        raise needs_trust()
    config = transformers.AutoConfig.from_pretrained(
        request.name, trust_remote_code=request.trust_remote_code
    )
    for one in configs_in(config):
        # Tensorgraft decodes the weights, and a kernel that a config names may be code from anywhere.
        vars(one).pop("quantization_config", None)
        if one._attn_implementation not in (None, "eager", "sdpa"):
            one._attn_implementation = None
        one._experts_implementation = None
    return config


def saved_state(kind: Any, config: Any) -> Tensors:
    """What save_pretrained would write. Only the buffers have values."""
    saving = library("transformers.modeling_utils")
    with parameters_without_memory():
        module = kind._from_config(config)
    state = module.state_dict()
    for key in module._keys_to_ignore_on_save or ():
        state.pop(key, None)
    state = saving.remove_tied_weights_from_state_dict(state, module)
    return dict(saving.revert_weight_conversion(module, state))


def open_folder(request: Request, image_size: tuple[int, ...] | None = None) -> Model:
    transformers = library("transformers")
    if int(transformers.__version__.split(".")[0]) < 5:
        raise Refusal(
            f"a folder needs transformers 5 or later, and this is {transformers.__version__}; upgrade it, or "
            "load the model in a FILE.py:NAME"
        )
    config = config_of(request)
    if image_size:
        vision = getattr(config, "vision_config", config)
        vision.image_size = image_size[0] if len(set(image_size)) == 1 else list(image_size)
    kind = class_of(config, request)
    state = saved_state(kind, config) if request.keys is None or image_size else None
    module, report = kind.from_pretrained(
        None,
        config=config,
        state_dict=stand_ins(keys_of(state) if state is not None else request.keys or []),
        dtype=torch.float32,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    for key, found, wanted in sorted(report["mismatched_keys"]):
        raise Refusal(f"its files give {key} as {list(found)}, and its config makes it {list(wanted)}")
    model = loaded_model(request, module, state)
    model.computed = set(module._keys_to_ignore_on_save or ())
    model.finish = sentence_embedding(Path(request.name))
    model.at_image_size = lambda size: open_folder(request, size)
    if any(Path(request.name).glob("*token*")) or any(Path(request.name).glob("vocab*")):
        model.tokenise = lambda text: transformers.AutoTokenizer.from_pretrained(
            request.name, trust_remote_code=request.trust_remote_code
        )(text, return_tensors="pt")["input_ids"]
    prepare(model)
    return model


def loop_over_experts(self: Any, hidden: Any, chosen: Any, weights: Any) -> Any:
    """As transformers' own loop, but over all experts, so that it can be exported. One is read at a time."""

    def project(rows: Any, name: str, expert: int) -> Any:
        weight = getattr(self, name)[expert]
        bias = getattr(self, f"{name}_bias")[expert] if self.has_bias else None
        return torch.nn.functional.linear(rows, weight.T if self.is_transposed else weight, bias)

    total = torch.zeros_like(hidden)
    for expert in range(len(self.down_proj)):
        places, ranks = torch.where(chosen == expert)
        if getattr(self, "has_gate", True):
            inner = self._apply_gate(project(hidden[places], "gate_up_proj", expert))
        else:
            inner = self.act_fn(project(hidden[places], "up_proj", expert))
        rows = project(inner, "down_proj", expert)
        if getattr(self, "has_post_expert_norm", False):
            rows = self._apply_post_expert_norm(rows, torch.full_like(places, expert))
        total = total.index_add(0, places, rows * weights[places, ranks, None])
    return total


def prepare(model: Model) -> None:
    """For any model with modules of transformers in it."""
    whole = library("transformers").PreTrainedModel
    parts = {name: one for name, one in model.module.named_modules() if isinstance(one, whole)}
    for config in (one for part in parts.values() for one in configs_in(part.config)):
        if getattr(config, "use_cache", False):
            config.use_cache = False
    experts = [
        one for one in model.module.modules() if hasattr(one, "is_transposed") and hasattr(one, "config")
    ]
    if experts:
        library("transformers.integrations.moe").ALL_EXPERTS_FUNCTIONS.register("loop", loop_over_experts)
        are_few = sum(len(one.down_proj) for one in experts) <= MOST_EXPERTS_IN_LOOPS
        for one in experts:
            one.config._experts_implementation_internal = "loop" if are_few else "batched_mm"
    if "" not in parts:
        return
    model.towers = [name for name in parts if name]
    if not model.examples:
        model.examples, model.takes_any_size = examples_for(model.module)


def setting(configs: list[Any], *names: str) -> Any:
    return next((found for one in configs for name in names if (found := getattr(one, name, None))), None)


def text_for(config: Any, name: str, module: Any) -> torch.Tensor:
    is_decoder = name != "input_ids"
    side = getattr(config, "decoder" if is_decoder else "encoder", None)
    configs = [side] if hasattr(side, "vocab_size") else [getattr(config, "text_config", None), config]
    own = ["decoder_vocab_size", "tgt_vocab_size"] if is_decoder else ["src_vocab_size"]
    most = setting(configs, "max_position_embeddings", "max_target_positions", "n_ctx") or 0
    length = DECODER_TOKENS if is_decoder else TOKENS
    # Some count positions from 2.
    ids = tokens(setting(configs, *own, "vocab_size"), min(length, most - 2) if most > 2 else length)
    # A classifier finds its place in a text by the token that ends it.
    end = setting(configs, "eos_token_id")
    if isinstance(end, int) and not is_decoder and end <= ids.max() and not module.can_generate():
        ids[ids == end] = end - 1
        ids[0, -1] = end
    return ids


def images_for(config: Any) -> tuple[list[torch.Tensor], bool]:
    configs = [getattr(config, "vision_config", None), getattr(config, "encoder", None), config]
    size = setting(configs, "image_size") or setting(configs_in(config), "image_size")
    frames = [count] if (count := setting(configs, "num_frames")) else []
    channels = setting(configs, "num_channels") or 3
    choices = [size] if size else [SMALL_IMAGE, USUAL_IMAGE]
    return [torch.randn(1, *frames, channels, *sizes(one)) for one in choices], not size


def sound_for(config: Any, name: str) -> torch.Tensor:
    configs = [getattr(config, "audio_config", None), getattr(config, "encoder", None), config]
    bands = setting(configs, "input_feat_per_channel", "feature_projection_input_dim", "num_mel_bins")
    if name == "input_values":
        if bands and (length := setting(configs, "max_length")) and setting(configs, "time_stride"):
            return torch.randn(1, length, bands)
        channels = [count] if (count := setting(configs, "audio_channels")) else []
        return torch.randn(1, *channels, AUDIO_SAMPLES)
    if setting(configs, "num_mel_bins") and (positions := setting(configs, "max_source_positions")):
        return torch.randn(1, bands, 2 * positions)
    return torch.randn(1, AUDIO_FRAMES, bands)


def examples_for(module: Any) -> tuple[list[Arguments], bool]:
    """Also whether their sizes are our choice. None where the config does not say enough."""
    config = module.config
    taken = inspect.signature(module.forward).parameters
    main = module.main_input_name
    if main == "inputs":
        main = module.encoder.main_input_name
    names = [main] if isinstance(main, str) else list(main)
    towers = {"text_config": "input_ids", "vision_config": "pixel_values", "audio_config": "input_features"}
    # Where images take the places of tokens, only the model's processor knows how many.
    if not setting([config], "image_token_id", "image_token_index", "audio_token_id"):
        names += [name for part, name in towers.items() if getattr(config, part, None) and name in taken]
    names = [name for name in dict.fromkeys(names) if name in taken or "inputs" in taken] or [
        name for name in ("input_ids", "pixel_values", "input_features", "input_values") if name in taken
    ][:1]
    # Such a head gives the decoder the encoder's text.
    is_fed = type(module).__name__.endswith(("ForSequenceClassification", "ForQuestionAnswering"))
    if getattr(config, "is_encoder_decoder", False) and "decoder_input_ids" in taken and not is_fed:
        names.append("decoder_input_ids")

    example: Arguments = {}
    images: list[torch.Tensor] = []
    takes_any_size = False
    try:
        for name in names:
            argument = name if name in taken else "inputs"
            if name in ("input_ids", "decoder_input_ids"):
                example[argument] = text_for(config, name, module)
            elif name == "pixel_values":
                images, takes_any_size = images_for(config)
                example[argument] = images[0]
            elif name in ("input_values", "input_features"):
                example[argument] = sound_for(config, name)
            else:
                return [], False
    except TypeError:  # A size is None.
        return [], False
    others = [example | {"pixel_values": image} for image in images[1:]]
    return [example, *others] if example else [], takes_any_size
