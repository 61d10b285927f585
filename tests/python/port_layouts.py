"""Layouts that `port` must find its way between: a kind of model, the teacher's, and the student's."""

from torch import nn
from twins import Affine, ConvNet, Decoder, Kernel, Recurrent, UNet


def decoders(both, teacher, student):
    return Decoder, both | teacher, both | student


GROUPED = {"kv_heads": 2}
SPARSE = {"bias": False}
LAYOUTS = {
    "fused and transposed": decoders({}, {}, {"qkv": "fused", "mlp": "swapped", "linear": Kernel}),
    "split by head": decoders(GROUPED, {"qkv": "heads", "mlp": "alternating"}, {"qkv": "backwards"}),
    "joined by head, and rotary": decoders(GROUPED, {"rotary": "pairs"}, {"qkv": "heads", "norm": "torch"}),
    "shards to heads": decoders({}, {"qkv": "shards"}, {"qkv": "heads", "fused_attention": False}),
    "unequal parts in another order": decoders(GROUPED, {"qkv": "vkq"}, {"qkv": "fused", "mlp": "backwards"}),
    "complex rotary": decoders(GROUPED, {"qkv": "fused"}, {"qkv": "backwards", "rotary": "complex"}),
    "partial rotary": decoders({"turned": 8, "qkv": "fused"}, {"rotary": "pairs"}, {"offset": 1}),
    "rotary at the end": decoders({"turned": 8, "turns_last": True}, {"rotary": "pairs"}, {}),
    "rotary through norms": decoders({"qk_norm": True}, {"offset": 1}, {"rotary": "pairs", "qkv": "fused"}),
    "a layer for each head": decoders({"rotary": None}, {"qkv": "modules"}, {"qkv": "fused"}),
    "to a layer for each head": decoders({"rotary": None}, {"qkv": "fused"}, {"qkv": "modules"}),
    "folded factors": decoders({}, {"embedding_scale": 7, "scale": 1}, {"qkv": "fused"}),
    "folded gain": decoders({"tied": True}, {"layer_scale": True}, {}),
    "biases and gains that are new": decoders({}, {"bias": False, "tied": True}, {"layer_scale": True}),
    "stacking experts": decoders(SPARSE, {"experts": "apart"}, {"experts": "stacked"}),
    "unstacking experts": decoders(SPARSE, {"experts": "stacked"}, {"experts": "apart", "mlp": "backwards"}),
    "fusing in each expert": decoders({"experts": "apart"}, {}, {"mlp": "swapped"}),
    "folded batch norms": (ConvNet, {"eps": 1e-3, "bias": True}, {"norm": False, "bias": True}),
    "frozen batch norms": (ConvNet, {}, {"norm": Affine}),
    "batch norms that are new": (ConvNet, {"norm": False, "bias": True}, {"channels_last": True}),
    "folded weight norm": (ConvNet, {"normed_weights": True}, {"channels_last": True}),
    "weight norm that is new": (ConvNet, {}, {"normed_weights": True}),
    "mirrored U-Net": (UNet, {}, {"mirrored": True}),
    "scales without their one": (UNet, {}, {"one": 0}),
    "shared heads, repeated": decoders({}, GROUPED, {}),
    "gates in another order": (Recurrent, {}, {"gates": "igfo"}),
    "a layer for each gate": (Recurrent, {}, {"gates": "fiog", "kernels": "each"}),
    "from a layer for each gate": (Recurrent, {"gates": "ogif", "kernels": "each"}, {}),
    "from one kernel": (Recurrent, {"gates": "igfo", "kernels": "one"}, {}),
    "to one kernel": (Recurrent, {}, {"gates": "ifog", "kernels": "one"}),
    "GRU in both directions": (Recurrent, *[{"kind": nn.GRU, "both_ways": True}] * 2),
}
