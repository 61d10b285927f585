"""A fourth set of pairs of vision models."""

from functools import partial
from itertools import pairwise

import timm
import torch
import transformers
from timm.models.mobilevit import _inverted_residual_block, _mobilevit_block
from torch import nn
from torchvision.models import ShuffleNetV2
from torchvision.models.googlenet import BasicConv2d, Inception

from . import fourth_vision_models as models
from .layers import chain
from .libraries import seq2seq, sizes
from .pair import Pair, call, classifier, exposed, imitate_tensorflow, imitate_training, normal
from .state import QKV, fold, norms


def library(kind, **settings):
    config = transformers.AutoConfig.for_model(kind, num_labels=10, **settings)
    return classifier(transformers.AutoModelForImageClassification.from_config(config))


@torch.no_grad()
def calibrated(model, size):
    """Trains a deep model and measures its batch norms, since with drawn statistics its input fades out."""
    for module in imitate_training(model.eval()).modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.train().momentum = 1.0
    model(torch.randn(16, 3, size, size))
    return model.train()  # empties LeViT's cache of attention biases, which would be exported as constants


def timm_levit():
    return timm.models.Levit(
        128, num_classes=10, embed_dim=(32, 48, 64), key_dim=16, depth=(1, 1, 1), num_heads=(2, 3, 4)
    )


def levit():
    config = transformers.LevitConfig(
        image_size=128,
        hidden_sizes=[32, 48, 64],
        depths=[1, 1, 1],
        num_attention_heads=[2, 3, 4],
        num_labels=10,
    )
    return classifier(transformers.LevitForImageClassification(config))


def levit_to_transformers(state):
    return state.rename(
        {
            r"stem.conv(\d).linear": r"stem.conv\1.convolution",
            "stem.conv": "levit.patch_embeddings.embedding_layer_",
            r"(\d).downsample.attn_downsample": lambda m: f"{int(m[1]) - 1}.layers.2",
            r"(\d).downsample.mlp": lambda m: f"{int(m[1]) - 1}.layers.3.module",
            "blocks.0.attn": "layers.0.module",
            "blocks.0.mlp": "layers.1.module",
            "^stages": "levit.encoder.stages",
            "qkv": "queries_keys_values",
            "kv": "keys_values",
            r"q\.ln": "queries",
            "proj.ln": "projection",
            "ln1": "linear_up",
            "ln2": "linear_down",
            "bn": "batch_norm",
            "head": "classifier",
        }
    )


def timm_mobilevit():
    stages = [(24, 32, 2), (32, 40, 4), (40, 48, 3)]
    blocks = [_inverted_residual_block(1, 16, 1, 2.0), _inverted_residual_block(3, 24, 2, 2.0)]
    blocks += [_mobilevit_block(1, width, 2, inner, depth, 2, 2.0) for width, inner, depth in stages]
    config = timm.models.ByoModelCfg(
        tuple(blocks),
        stem_chs=16,
        stem_type="3x3",
        stem_pool="",
        downsample="",
        act_layer="silu",
        num_features=64,
    )
    return timm.models.ByobNet(config, num_classes=10)


def mobilevit():
    return library(
        "mobilevit",
        hidden_sizes=[32, 40, 48],
        neck_hidden_sizes=[16, 16, 24, 24, 32, 40, 64],
        expand_ratio=2.0,
    )


def mobilevit_to_transformers(state):
    return state.split(
        "attn.qkv", [f"attention.attention.{name}" for name in ("query", "key", "value")]
    ).rename(
        {
            "^stem": "conv_stem",
            r"stages.([01])\.": r"encoder.layer.\1.layer.",
            r"stages.(\d).0": r"encoder.layer.\1.downsampling_layer",
            r"stages.(\d).1": r"encoder.layer.\1",
            "conv1_1x1": "expand_1x1",
            "conv2_kxk": "conv_3x3",
            "conv3_1x1": "reduce_1x1",
            "conv_1x1": "conv_1x1.conv",
            "transformer": "transformer.layer",
            "attn.proj": "attention.output.dense",
            "mlp.fc1": "intermediate.dense",
            "mlp.fc2": "output.dense",
            "norm1": "layernorm_before",
            "norm2": "layernorm_after",
            r"\.norm\.": ".layernorm.",
            "conv_proj": "conv_projection",
            "conv_fusion": "fusion",
            "final_conv": "conv_1x1_exp",
            r"\.conv\.": ".convolution.",
            r"\.bn\.": ".normalization.",
            "^(?!head)": "mobilevit.",
            "head.fc": "classifier",
        }
    )


FOCAL = {
    "embed_dim": 32,
    "depths": [2, 1],
    "focal_levels": [2, 2],
    "focal_windows": [3, 3],
    "layerscale_value": 0.5,
}


def focalnet_to_timm(state):
    return state.change("(projection_in|projection_out|fc.).weight", lambda w: w[..., None, None]).rename(
        {
            "focalnet.embeddings(.patch_embeddings)?": "stem",
            "layers(?=.\\d.[a-z])": "blocks",
            "focalnet.encoder.stages": "layers",
            "0.downsample": "1.downsample",
            "projection_in": "f",
            "projection_context": "h",
            "projection(_out)?": "proj",
            r"gamma_(\d)": r"ls\1.gamma",
            "focalnet.layernorm": "norm",
            "classifier": "head.fc",
        }
    )


def timm_hiera():
    return timm.models.Hiera(
        (32, 32),
        embed_dim=24,
        num_classes=10,
        stages=(1, 2, 1),
        q_pool=2,
        mask_unit_size=(4, 4),
        mask_unit_attn=(True, False, False),
        mlp_ratio=2.0,
    )


def hiera():
    return library(
        "hiera",
        image_size=[32, 32],
        embed_dim=24,
        depths=[1, 2, 1],
        num_heads=[1, 2, 4],
        num_query_pool=2,
        masked_unit_size=[4, 4],
        masked_unit_attention=[True, False, False],
        mlp_ratio=2.0,
    )


def hiera_to_transformers(state):
    places = ["0.layers.0", "1.layers.0", "1.layers.1", "2.layers.0"]
    return state.rename(
        {
            "pos_embed": "hiera.embeddings.position_embeddings",
            "patch_embed.proj": "hiera.embeddings.patch_embeddings.projection",
            r"blocks.(\d)": lambda m: f"hiera.encoder.stages.{places[int(m[1])]}",
            "norm1": "layernorm_before",
            "norm2": "layernorm_after",
            "head.norm": "hiera.pooler.layernorm",
            "head.fc": "classifier",
        }
    )


def timm_bit():
    return timm.models.ResNetV2(
        [1, 2],
        (64, 128),
        10,
        stem_chs=32,
        stem_type="fixed",
        norm_layer=partial(timm.layers.GroupNormAct, num_groups=8),
        conv_layer=partial(timm.layers.StdConv2d, eps=1e-8),
    )


def bit_to_transformers(state):
    return state.change("head.fc.weight", lambda w: w.flatten(1)).rename(
        {
            "stem.conv": "bit.embedder.convolution",
            "stages": "bit.encoder.stages",
            "blocks": "layers",
            "^norm": "bit.norm",
            "head.fc": "classifier.1",
        }
    )


def detr():
    backbone = transformers.ResNetConfig(
        embedding_size=24, hidden_sizes=[24, 40], depths=[1, 1], layer_type="basic", out_features=["stage2"]
    )
    config = transformers.DetrConfig(
        backbone_config=backbone, **seq2seq(32, 64, 4, 2), num_queries=6, num_labels=10
    )
    return exposed(transformers.DetrForObjectDetection(config), lambda self, image: call(self, image)[:2])


def detr_to_transformers(state):
    return (
        state.drop("num_batches")
        .split("in_proj_", [f"{name}." for name in QKV])
        .rename(
            {
                "backbone.conv1": "backbone.model.embedder.embedder.convolution",
                "backbone.bn1": "backbone.model.embedder.embedder.normalization",
                r"backbone.layer(\d)": lambda m: f"backbone.model.encoder.stages.{int(m[1]) - 1}.layers.0",
                r"conv(\d)": lambda m: f"layer.{int(m[1]) - 1}.convolution",
                r"bn(\d)": lambda m: f"layer.{int(m[1]) - 1}.normalization",
                "downsample.0": "shortcut.convolution",
                "downsample.1": "shortcut.normalization",
                "^(..coder)": r"\1.layers",
                "out_proj": "o_proj",
                "multihead_attn": "encoder_attn",
                "linear": "mlp.fc",
                "norm1": "self_attn_layer_norm",
                "^(decoder.*)norm2": r"\1encoder_attn_layer_norm",
                "norm[23]": "final_layer_norm",
                "^norm": "decoder.layernorm",
                "query_embed": "query_position_embeddings",
                "input_proj": "input_projection",
                "^(?!class|bbox)": "model.",
                "class_embed": "class_labels_classifier",
                "bbox_embed": "bbox_predictor.layers",
            }
        )
    )


def videomae():
    config = transformers.VideoMAEConfig(
        **sizes(48, 96, 3, 3), image_size=16, patch_size=8, num_frames=4, layer_norm_eps=1e-6, num_labels=10
    )
    return classifier(transformers.VideoMAEForVideoClassification(config))


def videomae_to_transformers(state):
    return state.split("qkv", ["query", "key", "value"]).rename(
        {
            "patch_embed": "videomae.embeddings.patch_embeddings.projection",
            "blocks": "videomae.encoder.layer",
            "attn.proj": "attention.output.dense",
            "attn": "attention.attention",
            "q_bias": "query.bias",
            "v_bias": "value.bias",
            "norm1": "layernorm_before",
            "norm2": "layernorm_after",
            "mlp.fc1": "intermediate.dense",
            "mlp.fc2": "output.dense",
            "head": "classifier",
        }
    )


def shufflenet():
    return ShuffleNetV2([2, 2, 1], [24, 32, 48, 64, 96], 10)


def fused_shufflenet():
    """As exporters for phones leave it: each batch norm is gone, and its convolution has a bias."""
    model = shufflenet()
    for module in list(model.modules()):
        for (_, conv), (name, norm) in pairwise(list(module.named_children())):
            if isinstance(norm, nn.BatchNorm2d):
                conv.bias = nn.Parameter(torch.zeros(conv.out_channels))
                setattr(module, name, nn.Identity())
    return model


def fuse_shufflenet(state):
    for norm in norms(state):
        fold(state, f"{norm[:-1]}{int(norm[-1]) - 1}", norm)
    return state


def googlenet():
    return chain(
        conv1=BasicConv2d(3, 32, kernel_size=7, stride=2, padding=3),
        inception=nn.Sequential(*(Inception(*widths) for widths in models.INCEPTIONS)),
        avgpool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.Linear(104, 10),
    )


def slim_to_torchvision(state):
    state.change("kernel", lambda w: w.permute(3, 2, 0, 1)).change("Logits.kernel", lambda w: w.flatten(1))
    return state.split("beta", ["weight", "bias"], lambda b: (torch.ones_like(b), b)).rename(
        {
            "Conv2d_1a": "conv1",
            "Mixed": "inception",
            "Branch_3": "Branch_3.1",
            r"Branch_(\d)": lambda m: f"branch{int(m[1]) + 1}",
            "BatchNorm": "bn",
            "moving_": "running_",
            "variance": "var",
            "kernel": "weight",
            "Logits": "fc",
        }
    )


def esrgan_to_basicsr(state):
    names = {"0": "first", "1.sub.2": "body", "3": "up1", "6": "up2", "8": "hr", "10": "last"}
    return state.rename(
        {rf"model.{index}\.": f"conv_{name}." for index, name in names.items()}
        | {"model.1.sub": "body", "RDB": "rdb"}
    )


PAIRS = [
    Pair(
        "levit-transformers",
        lambda: calibrated(timm_levit(), 128),
        levit,
        normal(3, 128, 128),
        levit_to_transformers,
        trained=False,
    ),
    Pair(
        "mobilevit-transformers",
        lambda: calibrated(timm_mobilevit(), 128),
        mobilevit,
        normal(3, 128, 128),
        mobilevit_to_transformers,
        trained=False,
    ),
    Pair(
        "focalnet-timm",
        lambda: library("focalnet", **FOCAL, image_size=32, hidden_sizes=[32, 64], use_layerscale=True),
        lambda: timm.models.FocalNet(**FOCAL, num_classes=10),
        normal(3, 32, 32),
        focalnet_to_timm,
    ),
    # Only the sum of the biases that meet is seen.
    Pair(
        "hiera-transformers",
        timm_hiera,
        hiera,
        normal(3, 32, 32),
        hiera_to_transformers,
        free=r"[12].layers.0.(attn.)?proj.bias",
    ),
    Pair(
        "bit-transformers",
        timm_bit,
        lambda: library("bit", embedding_size=32, hidden_sizes=[64, 128], depths=[1, 2], num_groups=8),
        normal(3, 32, 32),
        bit_to_transformers,
    ),
    Pair("detr-transformers", models.Detr, detr, normal(3, 32, 40), detr_to_transformers),
    Pair("videomae-transformers", models.VideoMae, videomae, normal(4, 3, 16, 16), videomae_to_transformers),
    Pair("shufflenet-fused", shufflenet, fused_shufflenet, normal(3, 64, 64), fuse_shufflenet),
    Pair(
        "googlenet-slim",
        lambda: imitate_tensorflow(models.SlimInception()),
        googlenet,
        normal(3, 16, 16),
        slim_to_torchvision,
        trained=False,
        own="num_batches",
    ),
    Pair("esrgan-basicsr", models.old_esrgan, models.RrdbNet, normal(3, 8, 8), esrgan_to_basicsr),
]
