"""A fifth set of pairs of vision models."""

from functools import partial

import numpy as np
import timm
import torch
import transformers
from timm.models.hgnet import HighPerfGpuNet
from timm.models.xception_aligned import XceptionAligned
from torch import nn
from transformers.models.qwen2_5_vl import modeling_qwen2_5_vl as qwen

from . import fifth_vision_models as models
from .layers import through
from .libraries import sizes
from .pair import Pair, call, classifier, exposed, first_output, imitate_tensorflow, imitate_training, normal
from .state import QKV, fold, halved

# Inputs, inner width, outputs, blocks, whether it downsamples, whether it is light, kernel, layers.
HGNET = [
    (16, 12, 24, 1, False, False, 3, 2),
    (24, 12, 32, 1, True, False, 3, 2),
    (32, 16, 48, 2, True, True, 5, 2),
    (48, 24, 64, 1, True, True, 5, 2),
]


def timm_hgnet():
    stages = {f"stage{number}": stage for number, stage in enumerate(HGNET, 1)}
    config = {"stem_type": "v2", "stem_chs": [12, 16], **stages}
    model = imitate_training(HighPerfGpuNet(config, num_classes=10, head_hidden_size=None))
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    model(torch.randn(16, 3, 64, 64))  # measures the batch norms: with drawn statistics the input fades out
    return model


def hgnet():
    names = (
        "in_channels mid_channels out_channels num_blocks downsample light_block kernel_size numb_of_layers"
    )
    stages = {f"stage_{name}": [stage[i] for stage in HGNET] for i, name in enumerate(names.split())}
    config = transformers.HGNetV2Config(
        **stages,
        stem_channels=[3, 12, 16],
        hidden_sizes=stages["stage_out_channels"],
        num_labels=10,
    )
    return classifier(transformers.HGNetV2ForImageClassification(config))


def hgnet_to_transformers(state):
    return state.rename(
        {
            r"^stem\.": "embedder.",
            "^stages": "encoder.stages",
            r"\.conv\.": ".convolution.",
            r"\.bn\.": ".normalization.",
            r"head\.": "",
        }
    )


def aimv2():
    config = transformers.Aimv2VisionConfig(
        **sizes(48, 120, 4, 3), image_size=24, patch_size=6, use_head=False
    )
    return first_output(transformers.Aimv2VisionModel(config))


def timm_aimv2():
    return timm.create_model(
        "aimv2_large_patch14_224",
        img_size=24,
        patch_size=6,
        embed_dim=48,
        depth=3,
        num_heads=4,
        mlp_ratio=2.5,
        num_classes=0,
        global_pool="",
    )


def aimv2_to_timm(state):
    return (
        state.join(QKV, "qkv")
        .change("position_embedding", lambda w: w[None])
        .rename(
            {
                "embeddings.position_embedding.weight": "pos_embed",
                "embeddings.patch_embed": "patch_embed.proj",
                "embeddings.rms_norm": "patch_embed.norm",
                "encoder.layers": "blocks",
                "rms_": "",
                "attention": "attn",
                "out_proj": "proj",
                "ffn": "mlp",
                "gate_proj": "fc1_g",
                "up_proj": "fc1_x",
                "down_proj": "fc2",
            }
        )
    )


def eva02(fused):
    return timm.models.Eva(
        img_size=24,
        patch_size=6,
        num_classes=10,
        embed_dim=48,
        depth=3,
        num_heads=3,
        mlp_ratio=8 / 3,
        qkv_fused=fused,
        swiglu_mlp=True,
        scale_mlp=True,
        use_rot_pos_emb=True,
        ref_feat_shape=(4, 4),
    )


def fuse_eva02(state):
    return state.rename({"([qv])_proj.bias": r"\1_bias"}).join(QKV, "qkv")


def timesformer():
    config = transformers.TimesformerConfig(
        **sizes(32, 96, 4, 2), image_size=12, patch_size=4, num_frames=3, num_labels=10
    )
    return classifier(transformers.TimesformerForVideoClassification(config))


def timesformer_to_transformers(state):
    return state.rename(
        {
            "cls_token": "embeddings.cls_token",
            "pos_embed": "embeddings.position_embeddings",
            "time_embed": "embeddings.time_embeddings",
            "patch_embed": "embeddings.patch_embeddings.projection",
            "blocks": "encoder.layer",
            "attn.qkv": "attention.attention.qkv",
            "attn.proj": "attention.output.dense",
            "temporal_norm1": "temporal_layernorm",
            "temporal_fc": "temporal_dense",
            "norm1": "layernorm_before",
            "norm2": "layernorm_after",
            "mlp.fc1": "intermediate.dense",
            "mlp.fc2": "output.dense",
            "^norm": "layernorm",
            "^(?!head)": "timesformer.",
            "^head": "classifier",
        }
    )


def pixtral():
    config = transformers.PixtralVisionConfig(
        **sizes(48, 112, 3, 2), image_size=32, patch_size=4, hidden_act="silu"
    )
    return exposed(transformers.PixtralVisionModel(config), lambda self, image: call(self, image)[0][0])


def pixtral_to_transformers(state):
    return state.change(r"\.w[qk]", halved(16, 0, 16)).rename(
        {r"\.w([qkvo])": r".\1_proj", "w1": "gate_proj", "w2": "down_proj", "w3": "up_proj"}
    )


def qwen_vision():
    config = qwen.Qwen2_5_VLVisionConfig(
        depth=2, hidden_size=32, intermediate_size=72, num_heads=2, patch_size=4, out_hidden_size=40
    )

    # The library's forward reads the images' sizes from a tensor, which torch.export cannot follow.
    def forward(self, patches):
        x = self.patch_embed(patches)
        turns = self.rotary_emb(x, models.merged_places().repeat(2, 1))
        return self.merger(through(self.blocks, x, np.array([0, 16, 32]), turns))

    return exposed(qwen.Qwen2_5_VisionTransformerPretrainedModel(config), forward)


def qwen_vision_to_gguf(state):
    state.split("patch_embed.proj", ["patch_embd.0", "patch_embd.1"], lambda w: w.unbind(2))
    return state.split("attn.qkv", ["attn_q", "attn_k", "attn_v"]).rename(
        {
            "blocks": "blk",
            "attn.proj": "attn_out",
            "norm": "ln",
            "merger.ln_q": "post_ln",
            "merger.mlp": "mm",
            r"mlp\.(\w+)_proj": r"ffn_\1",
        }
    )


def keras_xception():
    model = imitate_tensorflow(models.KerasXception())
    for key, weight in model.named_parameters():
        if key.endswith("depthwise_kernel"):
            weight.data.normal_(std=0.45)  # each output sums nine inputs, whatever the width
    return model


def xception():
    blocks = [{"in_chs": i, "out_chs": o, "stride": stride} for i, o, stride in models.XCEPTION]
    return XceptionAligned(blocks, num_classes=10, norm_layer=partial(nn.BatchNorm2d, eps=1e-3))


def xception_to_timm(state):
    state.change("depthwise_kernel", lambda w: w.permute(2, 3, 0, 1))
    state.change("conv.kernel", lambda w: w.permute(3, 2, 0, 1)).change("logits.kernel", torch.t)
    return state.rename(
        {
            "entry": "stem",
            "unit": "blocks",
            r"separable.(\d)": lambda m: f"stack.conv{int(m[1]) + 1}",
            "depthwise.depthwise_": "conv_dw.",
            "depthwise_BN": "bn_dw",
            "pointwise.conv": "conv_pw",
            "pointwise.BN": "bn_pw",
            "BN": "bn",
            "kernel|gamma": "weight",
            "beta": "bias",
            "moving_mean": "running_mean",
            "moving_variance": "running_var",
            "logits": "head.fc",
        }
    )


def arcface_to_onnx(state):
    for key in state.matching("conv.weight"):
        fold(state, key.removesuffix(".weight"), key.replace("conv.weight", "bn"))
    return state.change("prelu", lambda w: w[:, None, None]).rename({"prelu.weight": "prelu.slope"})


def stylegan2_to_torch(state):
    state.change("mapping.*weight|mod_weight", torch.t).change("mod_bias", lambda b: b + 1)
    state.change(r"convs.1.weight", lambda w: w.flip(0, 1))
    state.change(r"(convs|rgbs).\d.weight", lambda w: w.permute(3, 2, 0, 1)[None])
    state.change(r"rgbs.\d.bias", lambda b: b.view(1, 3, 1, 1)).change("noise", lambda s: s[None])
    return state.rename({"mod_": "modulation.", "noise_strength": "noise.weight"})


def depth_anything():
    backbone = transformers.Dinov2Config(
        hidden_size=32,
        num_attention_heads=2,
        num_hidden_layers=3,
        image_size=28,
        patch_size=7,
        out_indices=[1, 2, 3],
        reshape_hidden_states=False,
        use_mask_token=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        patch_size=7,
        reassemble_hidden_size=32,
        reassemble_factors=[2, 1, 0.5],
        neck_hidden_sizes=[12, 24, 32],
        fusion_hidden_size=16,
        head_hidden_size=12,
        depth_estimation_type="metric",
        max_depth=20,
    )
    return first_output(transformers.DepthAnythingForDepthEstimation(config))


def depth_anything_to_transformers(state):
    return state.split("attn.qkv", [f"attention.{name}" for name in QKV]).rename(
        {
            "cls_token": "embeddings.cls_token",
            "pos_embed": "embeddings.position_embeddings",
            "patch_embed.proj": "embeddings.patch_embeddings.projection",
            "blocks": "encoder.layer",
            "attn.proj": "attention.o_proj",
            r"ls(\d).gamma": r"layer_scale\1.lambda1",
            "pretrained.norm": "pretrained.layernorm",
            "pretrained": "backbone",
            r"^projects.(\d)": r"neck.reassemble_stage.layers.\1.projection",
            r"resize_layers.(\d)": r"neck.reassemble_stage.layers.\1.resize",
            "layer_rn": "neck.convs",
            r"refinenet.(\d)": lambda m: f"neck.fusion_stage.layers.{2 - int(m[1])}",
            r"resConfUnit(\d).conv": r"residual_layer\1.convolution",
            "out_conv": "projection",
            "output_conv1": "head.conv1",
            "output_conv2.0": "head.conv2",
            "output_conv2.2": "head.conv3",
        }
    )


# Biases are free where only their sum matters, or where a softmax or a norm removes them.
PAIRS = [
    Pair("hgnet-transformers", timm_hgnet, hgnet, normal(3, 64, 64), hgnet_to_transformers, trained=False),
    Pair("aimv2-timm", aimv2, timm_aimv2, normal(3, 24, 24), aimv2_to_timm),
    Pair("eva02-fused", lambda: eva02(False), lambda: eva02(True), normal(3, 24, 24), fuse_eva02),
    Pair(
        "timesformer-transformers",
        models.TimeSformer,
        timesformer,
        normal(3, 3, 12, 12),
        timesformer_to_transformers,
        free="qkv.bias",
    ),
    Pair("pixtral-transformers", models.Pixtral, pixtral, normal(3, 16, 20), pixtral_to_transformers),
    Pair(
        "qwen-vision-gguf",
        qwen_vision,
        models.GgufQwenVision,
        normal(16, 96),
        qwen_vision_to_gguf,
        code_differs=True,
    ),
    Pair(
        "xception-timm",
        keras_xception,
        xception,
        normal(3, 24, 24),
        xception_to_timm,
        trained=False,
        own="num_batches_tracked",
        free="[02].(stack.conv3.bn_pw|shortcut.bn).bias",
    ),
    Pair(
        "arcface-onnx",
        models.arcface,
        lambda: models.arcface(True),
        normal(3, 16, 16),
        arcface_to_onnx,
        free="[02].(downsample|second).conv.bias",
    ),
    # Its weights are scaled as it runs, so the stored ones have a variance of one.
    Pair(
        "stylegan2-torch",
        lambda: models.StyleGan2(models.NvidiaDense, models.NvidiaConv),
        lambda: models.StyleGan2(models.EqualLinear, models.StyledConv),
        lambda: (torch.randn(2, 24), torch.randn(2, 1, 4, 4), torch.randn(2, 1, 8, 8)),
        stylegan2_to_torch,
        trained=False,
    ),
    # Neither graph reads the first residual unit of the coarsest level.
    Pair(
        "depth-anything",
        models.DepthAnything,
        depth_anything,
        normal(3, 28, 28),
        depth_anything_to_transformers,
        free=r"k_proj.bias|layers.0.residual_layer1|(layer1.convolution2|fusion_stage.layers.[01].projection).bias",
    ),
]
