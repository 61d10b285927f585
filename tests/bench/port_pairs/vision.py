"""Pairs of vision models."""

import timm
import torch
import transformers
from torch import nn
from torchvision import models as tv

from . import vision_models as models
from .language import QKV
from .libraries import SWIN
from .pair import Pair, call, classifier, exposed, normal


def sizes(width, layers, heads, image, patch):
    return {
        "hidden_size": width,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "image_size": image,
        "patch_size": patch,
    }


def torchvision_regnet():
    blocks = tv.regnet.BlockParams([1, 2], [32, 64], [8, 8], [1.0, 1.0], [2, 2], se_ratio=0.25)
    return tv.RegNet(blocks, num_classes=10)


def transformers_regnet():
    config = transformers.RegNetConfig(hidden_sizes=[32, 64], depths=[1, 2], groups_width=8, num_labels=10)
    return classifier(transformers.RegNetForImageClassification(config))


def regnet_to_transformers(state):
    return state.rename(
        {
            r"(stem|proj|f\.[abc])\.0": r"\1.convolution",
            r"(stem|proj|f\.[abc])\.1": r"\1.normalization",
            "stem": "regnet.embedder.embedder",
            r"trunk_output.block(\d).block\d-": lambda m: f"regnet.encoder.stages.{int(m[1]) - 1}.layers.",
            "proj": "shortcut",
            r"\.f\.a": ".layer.0",
            r"\.f\.b": ".layer.1",
            r"\.f\.se.fc1": ".layer.2.attention.0",
            r"\.f\.se.fc2": ".layer.2.attention.2",
            r"\.f\.c": ".layer.3",
            "^fc": "classifier.1",
        }
    )


def dinov2():
    config = transformers.Dinov2Config(**sizes(48, 3, 3, 28, 7), use_swiglu_ffn=True, layerscale_value=0.6)
    return exposed(transformers.Dinov2Model(config), lambda self, pixel_values: call(self, pixel_values)[:2])


def timm_dinov2():
    return timm.models.VisionTransformer(
        img_size=28,
        patch_size=7,
        embed_dim=48,
        depth=3,
        num_heads=3,
        num_classes=0,
        init_values=1e-5,
        mlp_ratio=5.34,
        mlp_layer=timm.layers.SwiGLUPacked,
        act_layer=nn.SiLU,
    )


def dinov2_to_timm(state):
    state.drop("mask_token").join(QKV, "qkv").join(["gate_proj", "up_proj"], "fc1")
    return state.rename(
        {
            r"^embeddings\.": "",
            "position_embeddings": "pos_embed",
            "patch_embeddings.projection": "patch_embed.proj",
            "encoder.layer": "blocks",
            "attention": "attn",
            "o_proj": "proj",
            "down_proj": "fc2",
            r"layer_scale(\d).lambda1": r"ls\1.gamma",
            "layernorm": "norm",
        }
    )


def timm_convnext():
    return timm.models.ConvNeXt(
        depths=(1, 1, 1, 1), dims=(32, 48, 64, 96), conv_mlp=True, ls_init_value=0.5, num_classes=10
    )


def torchvision_convnext():
    stages = [tv.convnext.CNBlockConfig(*io, 1) for io in [(32, 48), (48, 64), (64, 96), (96, None)]]
    return tv.ConvNeXt(stages, num_classes=10)


def convnext_to_torchvision(state):
    state.change(r"fc\d.weight", lambda w: w.flatten(1)).change("gamma", lambda w: w[:, None, None])
    return state.rename(
        {
            "stem": "features.0",
            r"stages.(\d).downsample": lambda m: f"features.{2 * int(m[1])}",
            r"stages.(\d).blocks": lambda m: f"features.{2 * int(m[1]) + 1}",
            "head.norm": "classifier.0",
            "head.fc": "classifier.2",
            "gamma": "layer_scale",
            "conv_dw": "block.0",
            "norm": "block.2",
            "mlp.fc1": "block.3",
            "mlp.fc2": "block.5",
        }
    )


def swin():
    config = transformers.SwinConfig(**SWIN, image_size=32, num_labels=10)
    return classifier(transformers.SwinForImageClassification(config))


def swin_to_torchvision(state):
    return state.join(QKV, "qkv").rename(
        {
            "swin.embeddings.patch_embeddings.projection": "features.0.0",
            "swin.embeddings.norm": "features.0.2",
            r"swin.encoder.layers.(\d).blocks": lambda m: f"features.{2 * int(m[1]) + 1}",
            "swin.encoder.layers.0.downsample": "features.2",
            "swin.layernorm": "norm",
            r"relative_position_bias\.": "",
            "attention": "attn",
            "o_proj": "proj",
            "layernorm_before": "norm1",
            "layernorm_after": "norm2",
            "fc1": "0",
            "fc2": "3",
            "classifier": "head",
        }
    )


def clip():
    config = transformers.CLIPVisionConfig(**sizes(64, 3, 4, 24, 6), intermediate_size=96, projection_dim=64)
    return exposed(
        transformers.CLIPVisionModelWithProjection(config),
        lambda self, pixel_values: {"image_embeds": call(self, pixel_values).image_embeds},
    )


def clip_to_open_clip(state):
    state.join([f"{name}." for name in QKV], "in_proj_").change("visual_projection", torch.t)
    return state.rename(
        {
            r"vision_model\.(embeddings\.)?": "",
            "patch_embedding": "conv1",
            "position_embedding.weight": "positional_embedding",
            "pre_layrnorm": "ln_pre",
            "post_layernorm": "ln_post",
            "encoder.layers": "resblocks",
            "self_attn": "attn",
            "layer_norm": "ln_",
            "fc1": "c_fc",
            "fc2": "c_proj",
            "visual_projection.weight": "proj",
        }
    )


def efficientnet():
    stages = [tv.efficientnet.MBConvConfig(*row) for row in [(2, 3, 1, 32, 32, 1), (2, 5, 2, 32, 48, 2)]]
    return tv.EfficientNet(stages, 0.2, num_classes=10, last_channel=96)


def fold_batch_norms(state):
    for key in state.matching("running_var"):
        unit = key.removesuffix("1.running_var")
        scale = state.pop(f"{unit}1.weight") / (state.pop(key) + 1e-5).sqrt()
        state[f"{unit}weight"] = state.pop(f"{unit}0.weight") * scale[:, None, None, None]
        state[f"{unit}bias"] = state.pop(f"{unit}1.bias") - state.pop(f"{unit}1.running_mean") * scale
    return state.drop("num_batches").rename(
        {
            "features.0": "stem",
            "features.1.0": "body.0",
            "features.2.0": "body.1",
            "features.2.1": "body.2",
            "features.3": "top",
            "block.0": "pw",
            "block.1": "dw",
            "block.2.fc1": "se_reduce",
            "block.2.fc2": "se_expand",
            "block.3": "pwl",
            "classifier.1": "fc",
        }
    )


def timm_beit():
    return timm.models.Beit(
        img_size=16,
        patch_size=4,
        embed_dim=32,
        depth=3,
        num_heads=4,
        num_classes=10,
        use_rel_pos_bias=True,
        use_abs_pos_emb=False,
        init_values=0.5,
    )


def transformers_beit():
    config = transformers.BeitConfig(
        **sizes(32, 3, 4, 16, 4),
        intermediate_size=128,
        use_relative_position_bias=True,
        layer_norm_eps=1e-6,
        num_labels=10,
    )
    return classifier(transformers.BeitForImageClassification(config))


def beit_to_transformers(state):
    return state.split("qkv", QKV).rename(
        {
            "cls_token": "beit.embeddings.cls_token",
            "patch_embed.proj": "beit.embeddings.patch_embeddings.projection",
            "blocks": "beit.layers",
            "gamma": "lambda",
            "attn.relative": "relative_position_bias.relative",
            "attn.proj": "attn.o_proj",
            r"attn\.([qv])_bias": r"attn.\1_proj.bias",
            "attn": "attention",
            "norm1": "layernorm_before",
            "norm2": "layernorm_after",
            "fc_norm": "beit.pooler.layernorm",
            "head": "classifier",
        }
    )


def vgg_to_keras(state):
    state.drop("num_batches").change("features.[048].weight", lambda w: w.permute(2, 3, 1, 0))
    state.change("classifier.0.weight", lambda w: w.view(64, 48, 9).mT.flatten(1))
    return state.change(r"classifier.\d.weight", torch.t).rename(
        {
            "features.([048])": lambda m: f"conv2d.{int(m[1]) // 4}",
            "features.([159])": lambda m: f"batch_normalization.{int(m[1]) // 4}",
            r"(normalization.\d).weight": r"\1.gamma",
            r"(normalization.\d).bias": r"\1.beta",
            "running_mean": "moving_mean",
            "running_var": "moving_variance",
            "classifier.0": "dense",
            "classifier.3": "predictions",
            "weight": "kernel",
        }
    )


def siglip():
    config = transformers.SiglipVisionConfig(**sizes(48, 2, 3, 16, 4), intermediate_size=96)
    return exposed(
        transformers.SiglipVisionModel(config),
        lambda self, pixel_values: call(self, pixel_values).pooler_output,
    )


def siglip_to_big_vision(state):
    state.split("in_proj_", [f"{name}." for name in QKV]).change(r"(_proj|fc\d).weight", torch.t)
    state.change("[qkv]_proj", lambda w: w.unflatten(-1, (3, 16)))
    state.change("out_proj.weight", lambda w: w.unflatten(0, (3, 16)))
    state.change("patch_embedding.weight", lambda w: w.permute(2, 3, 1, 0))
    return state.change("position_embedding", lambda w: w[None]).rename(
        {
            r"(_proj|fc\d|patch_embedding).weight": r"\1.kernel",
            "embeddings.patch_embedding": "embedding",
            "embeddings.position_embedding.weight": "pos_embedding",
            "encoder.layers": "encoderblock",
            "post_layernorm": "encoder_norm",
            "head": "MAPHead_0",
            "layer_norm1|layernorm": "LayerNorm_0",
            "layer_norm2": "LayerNorm_1",
            "self_attn|attention": "Attention_0",
            "mlp.fc1": "MlpBlock_0.Dense_0",
            "mlp.fc2": "MlpBlock_0.Dense_1",
            **dict(zip([*QKV, "out_proj"], ["query", "key", "value", "out"], strict=True)),
        }
    )


def layer_scale_vit():
    return timm.models.VisionTransformer(
        img_size=24, patch_size=8, embed_dim=40, depth=2, num_heads=5, num_classes=10, init_values=0.5
    )


def fold_layer_scales(state):
    for key in state.matching("gamma"):
        scale = state.pop(key)
        layer = key.replace("ls1.gamma", "attn.proj").replace("ls2.gamma", "mlp.fc2")
        state[f"{layer}.weight"] = state[f"{layer}.weight"] * scale[:, None]
        state[f"{layer}.bias"] = state[f"{layer}.bias"] * scale
    return state.rename(
        {
            "cls_token": "class_token",
            "pos_embed": "encoder.pos_embedding",
            "patch_embed.proj": "conv_proj",
            r"blocks\.": "encoder.layers.encoder_layer_",
            r"attn.qkv\.": "self_attention.in_proj_",
            "attn.proj": "self_attention.out_proj",
            r"norm(\d)": r"ln_\1",
            "fc1": "0",
            "fc2": "3",
            "^norm": "encoder.ln",
            "^head": "heads.head",
        }
    )


PAIRS = [
    Pair(
        "regnet-transformers",
        torchvision_regnet,
        transformers_regnet,
        normal(3, 32, 32),
        regnet_to_transformers,
        trained=False,
    ),
    Pair("dinov2-timm", dinov2, timm_dinov2, normal(3, 28, 28), dinov2_to_timm, shared=slice(1, 2)),
    Pair(
        "convnext-torchvision",
        timm_convnext,
        torchvision_convnext,
        normal(3, 64, 64),
        convnext_to_torchvision,
    ),
    Pair(
        "swin-torchvision",
        swin,
        lambda: tv.SwinTransformer([2, 2], 32, [2, 1], [2, 4], [4, 4], num_classes=10),
        normal(3, 32, 32),
        swin_to_torchvision,
        own="relative_position_index",
    ),
    Pair("clip-open-clip", clip, models.OpenClipTower, normal(3, 24, 24), clip_to_open_clip),
    Pair(
        "efficientnet-folded", efficientnet, models.folded_efficientnet, normal(3, 24, 24), fold_batch_norms
    ),
    Pair("beit-transformers", timm_beit, transformers_beit, normal(3, 16, 16), beit_to_transformers),
    Pair("vgg-keras", models.small_vgg, models.KerasVgg, normal(3, 24, 24), vgg_to_keras),
    Pair("siglip-big-vision", siglip, models.BigVision, normal(3, 16, 16), siglip_to_big_vision),
    Pair(
        "layer-scale-torchvision",
        layer_scale_vit,
        lambda: tv.VisionTransformer(24, 8, 2, 5, 40, 160, num_classes=10),
        normal(3, 24, 24),
        fold_layer_scales,
    ),
]
