"""More pairs of vision models."""

import timm
import torch
import transformers
from timm.models._efficientnet_builder import decode_arch_def
from torch import nn
from torch.nn import functional as F
from torchvision.models import mobilenetv3, resnet

from . import second_vision_models as models
from .layers import chain
from .pair import Pair, call, classifier, exposed, normal
from .second_language import QKV
from .state import pop_batch_norm, reordered


def torchvision_mobilenet():
    rows = [(32, 3, 64, 32, False, "RE", 1), (32, 5, 96, 40, True, "HS", 2), (40, 3, 80, 40, True, "HS", 1)]
    blocks = [mobilenetv3.InvertedResidualConfig(*row, 1, 1.0) for row in rows]
    return mobilenetv3.MobileNetV3(blocks, 64, num_classes=10, norm_layer=nn.BatchNorm2d)


def timm_mobilenet():
    def squeeze(channels, **settings):
        return timm.layers.SqueezeExcite(channels, rd_channels=24, gate_layer="hard_sigmoid")

    stages = [
        ["ir_r1_k3_s1_e2_c32_nre"],
        ["ir_r1_k5_s2_e3_c40_se0.25", "ir_r1_k3_s1_e2_c40_se0.25"],
        ["cn_r1_k1_s1_c240"],
    ]
    return timm.models.MobileNetV3(
        decode_arch_def(stages),
        num_classes=10,
        stem_size=32,
        num_features=64,
        act_layer=nn.Hardswish,
        se_layer=squeeze,
    )


def mobilenet_to_timm(state):
    return state.change("classifier.0.weight", lambda w: w[..., None, None]).rename(
        {
            "features.0.0": "conv_stem",
            "features.0.1": "bn1",
            "features.4.0": "blocks.2.0.conv",
            "features.4.1": "blocks.2.0.bn1",
            "features.1": "blocks.0.0",
            "features.2": "blocks.1.0",
            "features.3": "blocks.1.1",
            r"block\.0.0": "conv_pw",
            r"block\.0.1": "bn1",
            r"block\.1.0": "conv_dw",
            r"block\.1.1": "bn2",
            r"block\.2.fc": "se.fc",
            r"block\.[23].0": "conv_pwl",
            r"block\.[23].1": "bn3",
            "classifier.0": "conv_head",
            "classifier.3": "classifier",
        }
    )


def timm_deit():
    return timm.models.VisionTransformerDistilled(
        img_size=24, patch_size=6, embed_dim=48, depth=3, num_heads=6, mlp_ratio=2, num_classes=10
    )


def transformers_deit():
    config = transformers.DeiTConfig(
        image_size=24,
        patch_size=6,
        hidden_size=48,
        num_hidden_layers=3,
        num_attention_heads=6,
        intermediate_size=96,
        layer_norm_eps=1e-6,
        num_labels=10,
    )
    return classifier(transformers.DeiTForImageClassificationWithTeacher(config))


def deit_to_transformers(state):
    return state.split("qkv", QKV).rename(
        {
            "cls_token": "deit.embeddings.cls_token",
            "dist_token": "deit.embeddings.distillation_token",
            "pos_embed": "deit.embeddings.position_embeddings",
            "patch_embed.proj": "deit.embeddings.patch_embeddings.projection",
            "blocks": "deit.layers",
            "attn.proj": "attn.o_proj",
            "attn": "attention",
            "norm1": "layernorm_before",
            "norm2": "layernorm_after",
            "^norm": "deit.layernorm",
            "head_dist": "distillation_classifier",
            "head": "cls_classifier",
        }
    )


def pvt():
    config = transformers.PvtV2Config(
        num_encoder_blocks=2,
        depths=[1, 2],
        hidden_sizes=[32, 64],
        num_attention_heads=[1, 2],
        sr_ratios=[4, 2],
        patch_sizes=[7, 3],
        strides=[4, 2],
        mlp_ratios=[2, 2],
        layer_norm_eps=1e-5,
        num_labels=10,
    )
    return classifier(transformers.PvtV2ForImageClassification(config))


def timm_pvt():
    return timm.models.PyramidVisionTransformerV2(
        depths=(1, 2),
        embed_dims=(32, 64),
        num_heads=(1, 2),
        sr_ratios=(4, 2),
        mlp_ratios=(2, 2),
        norm_layer=nn.LayerNorm,
        num_classes=10,
    )


def pvt_to_timm(state):
    return state.join(["key", "value"], "kv").rename(
        {
            "pvt_v2.encoder.layers": "stages",
            "stages.0.patch_embedding": "patch_embed",
            "patch_embedding": "downsample",
            "layer_norm_?": "norm",
            "attention": "attn",
            "query": "q",
            "spatial_reduction": "sr",
            "dense": "fc",
            "dwconv.dwconv": "dwconv",
            "classifier": "head",
        }
    )


def dinov3():
    config = transformers.DINOv3ViTConfig(
        image_size=32,
        patch_size=8,
        hidden_size=48,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=3,
        num_register_tokens=4,
        use_gated_mlp=True,
        hidden_act="silu",
    )
    return exposed(
        transformers.DINOv3ViTModel(config),
        lambda self, pixel_values: call(self, pixel_values).last_hidden_state,
    )


def timm_dinov3():
    model = timm.create_model(
        "vit_small_plus_patch16_dinov3_qkvb",
        img_size=32,
        patch_size=8,
        embed_dim=48,
        depth=2,
        num_heads=3,
        mlp_ratio=2,
    )
    return exposed(model, lambda self, images: self.forward_features(images))


def dinov3_to_timm(state):
    return (
        state.drop("mask_token")
        .join([f"{name}.weight" for name in QKV], "qkv.weight")
        .rename(
            {
                r"^embeddings\.": "",
                "register_tokens": "reg_token",
                "patch_embeddings": "patch_embed.proj",
                "model.layer": "blocks",
                "attention": "attn",
                "([qv])_proj.bias": r"\1_bias",
                "o_proj": "proj",
                r"layer_scale(\d).lambda1": r"gamma_\1",
                "gate_proj": "fc1_g",
                "up_proj": "fc1_x",
                "down_proj": "fc2",
            }
        )
    )


def resnext():
    def bottleneck(inputs, planes, stride):
        shortcut = None
        if inputs != 4 * planes:
            shortcut = nn.Sequential(
                nn.Conv2d(inputs, 4 * planes, 1, stride, bias=False), nn.BatchNorm2d(4 * planes)
            )
        return resnet.Bottleneck(inputs, planes, stride, shortcut, groups=4, base_width=32)

    return chain(
        conv1=models.convolution(3, 32, 7, 2, bias=False),
        bn1=nn.BatchNorm2d(32),
        relu=nn.ReLU(),
        maxpool=nn.MaxPool2d(3, 2, 1),
        layer1=nn.Sequential(bottleneck(32, 16, 1), bottleneck(64, 16, 1)),
        layer2=nn.Sequential(bottleneck(64, 24, 2)),
        avgpool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.Linear(96, 10),
    )


def resnext_to_detectron(state):
    for key in state.matching("running_var"):
        name = key.removesuffix(".running_var")
        state[f"{name}.bn_s"], state[f"{name}.bn_b"] = pop_batch_norm(state, name)
    return state.rename(
        {
            "weight": "conv.weight",
            "fc.conv": "fc",
            "^fc": "pred",
            "^(conv|bn)1": "res_conv1",
            r"layer1\.": "res2_",
            r"layer2\.": "res3_",
            r"\.(?:conv|bn)(\d)": lambda m: ".branch2" + "abc"[int(m[1]) - 1],
            r"downsample.\d": "branch1",
        }
    )


def mixer():
    return timm.models.MlpMixer(
        img_size=20, patch_size=5, num_blocks=3, embed_dim=48, mlp_ratio=(0.5, 2.0), num_classes=10
    )


def mixer_to_flax(state):
    state.change("stem.proj.weight", lambda w: w.permute(2, 3, 1, 0)).change(r"(fc\d|head).weight", torch.t)
    return state.rename(
        {
            r"(fc\d|head|proj).weight": r"\1.kernel",
            "stem.proj": "stem",
            "blocks": "MixerBlock",
            "norm1": "LayerNorm_0",
            "norm2": "LayerNorm_1",
            "^norm": "pre_head_layer_norm",
            "mlp_tokens": "token_mixing",
            "mlp_channels": "channel_mixing",
            "fc1": "Dense_0",
            "fc2": "Dense_1",
        }
    )


def merge_branches(state):
    for index in range(3):
        block = f"stages.{index}.rbr_"
        kernels = {f"{name}.bn": state.pop(f"{block}{name}.conv.weight") for name in ("dense", "1x1")}
        if f"{block}identity.weight" in state:
            kernels["identity"] = torch.eye(48)[..., None, None]
        weight = bias = 0
        for name, kernel in kernels.items():
            scale, shift = pop_batch_norm(state, block + name)
            weight = weight + F.pad(kernel, [(3 - kernel.shape[-1]) // 2] * 4) * scale.view(-1, 1, 1, 1)
            bias = bias + shift
        state[f"{block}reparam.weight"], state[f"{block}reparam.bias"] = weight, bias
    return state


def segmenter_to_medical(state):
    return state.change(r"conv\d.0.weight", reordered(1, 0, dim=1)).rename(
        {
            r"\.0\.": ".0.conv.",
            r"\.1\.": ".0.norm.",
            r"\.3\.": ".1.conv.",
            r"\.4\.": ".1.norm.",
            "^inc": "encoder.0",
            "^down": "encoder.",
            "^up1": "transpconvs.0",
            "^up2": "transpconvs.1",
            "^conv1": "decoder.0",
            "^conv2": "decoder.1",
            "outc": "seg_layer",
        }
    )


def edsr_to_tensorflow(state):
    state.change("tail.0", lambda w: w.unflatten(0, (32, 4)).transpose(0, 1).flatten(0, 1))
    return state.change("weight", lambda w: w.permute(2, 3, 1, 0)).rename(
        {
            "head": "conv2d.0",
            r"body\.(\d).(\d)": lambda m: f"conv2d.{1 + 2 * int(m[1]) + int(m[2]) // 2}",
            "body_end": "conv2d.7",
            "tail.0": "conv2d.8",
            "tail.2": "conv2d.9",
            "weight": "kernel",
        }
    )


def ijepa():
    config = transformers.IJepaConfig(
        image_size=20,
        patch_size=4,
        hidden_size=56,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        layer_norm_eps=1e-5,
    )
    return exposed(transformers.IJepaModel(config), lambda self, pixel_values: call(self, pixel_values)[0])


def ijepa_to_patch_rows(state):
    state.change("projection.weight", lambda w: w.movedim(1, -1).flatten(1)).change(
        "position", lambda w: w[0]
    )
    return state.join(QKV[1:], "to_kv").rename(
        {
            ".*projection": "to_patch",
            ".*position_embeddings": "pos",
            r"attention\.": "",
            "q_proj": "to_q",
            "o_proj": "to_out",
            "layernorm_before": "norm",
            "layernorm_after": "net.0",
            "mlp.fc1": "net.1",
            "mlp.fc2": "net.3",
            "layernorm": "norm",
        }
    )


PAIRS = [
    Pair("mobilenet-timm", torchvision_mobilenet, timm_mobilenet, normal(3, 24, 24), mobilenet_to_timm),
    # Only the sum of the biases that meet is seen.
    Pair(
        "deit-transformers",
        timm_deit,
        transformers_deit,
        normal(3, 24, 24),
        deit_to_transformers,
        free="classifier.bias",
    ),
    Pair("pvt-timm", pvt, timm_pvt, normal(3, 32, 32), pvt_to_timm),
    Pair("dinov3-timm", dinov3, timm_dinov3, normal(3, 32, 32), dinov3_to_timm),
    # A batch norm's scale fits the convolution as well as the affine layer, and two branches' biases add up.
    Pair(
        "resnext-detectron",
        resnext,
        models.detectron_resnext,
        normal(3, 32, 32),
        resnext_to_detectron,
        free=r"conv\.weight|bn_s|branch(1|2c).bn_b",
    ),
    # Every later norm ignores the bias that token mixing adds to all channels of a token.
    Pair(
        "mixer-flax",
        mixer,
        models.FlaxMixer,
        normal(3, 20, 20),
        mixer_to_flax,
        free="token_mixing.Dense_1.bias",
        code_differs=True,
    ),
    Pair(
        "repvgg-deployed",
        lambda: models.repvgg(False),
        lambda: models.repvgg(True),
        normal(3, 24, 24),
        merge_branches,
    ),
    Pair("segmenter-medical", models.Segmenter, models.MedicalUnet, normal(3, 16, 16), segmenter_to_medical),
    Pair("edsr-tensorflow", models.Edsr, models.TensorFlowEdsr, normal(3, 10, 10), edsr_to_tensorflow),
    Pair("ijepa-patch-rows", ijepa, models.PatchRowsVit, normal(3, 20, 20), ijepa_to_patch_rows),
]
