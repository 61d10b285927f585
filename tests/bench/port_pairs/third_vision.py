"""A third set of pairs of vision models."""

from functools import partial

import timm
import torch
import torchvision
import transformers
from timm.models.vision_transformer_sam import VisionTransformerSAM
from torch import nn
from torch.nn import functional as F

from .layers import Parts, attend, parameter, repeated
from .libraries import SWIN
from .pair import Pair, call, classifier, exposed, normal
from .state import fold, norms


def vit(**settings):
    return timm.models.VisionTransformer(
        img_size=24, patch_size=8, embed_dim=48, depth=3, num_heads=4, mlp_ratio=2, num_classes=10, **settings
    )


def torchvision_vit():
    return torchvision.models.VisionTransformer(24, 8, 3, 4, 48, 96, num_classes=10)


def vit_to_timm(state):
    return state.rename(
        {
            "class_token": "cls_token",
            "conv_proj": "patch_embed.proj",
            "encoder.pos_embedding": "pos_embed",
            "encoder.layers.encoder_layer_": "blocks.",
            "ln_": "norm",
            "self_attention": "attn",
            "in_proj_": "qkv.",
            "out_proj": "proj",
            "mlp.0": "mlp.fc1",
            "mlp.3": "mlp.fc2",
            "encoder.ln": "norm",
            "heads.": "",
        }
    )


def clip():
    config = transformers.CLIPVisionConfig(
        hidden_size=48,
        intermediate_size=96,
        num_hidden_layers=3,
        num_attention_heads=4,
        image_size=24,
        patch_size=8,
        projection_dim=10,
        hidden_act="gelu_pytorch_tanh",
        layer_norm_eps=1e-6,
    )
    model = transformers.CLIPVisionModelWithProjection(config)
    return exposed(model, lambda self, pixel_values: call(self, pixel_values).image_embeds)


def timm_clip():
    model = vit(pre_norm=True)
    model.head.bias = None
    return model


def timm_to_clip(state):
    state.split("qkv", ["q_proj", "k_proj", "v_proj"]).change("cls_token", torch.flatten).change(
        "pos_embed", lambda w: w[0]
    )
    return state.rename(
        {
            "cls_token": "embeddings.class_embedding",
            "pos_embed": "embeddings.position_embedding.weight",
            "patch_embed.proj": "embeddings.patch_embedding",
            "norm_pre": "pre_layrnorm",
            r"\.norm": ".layer_norm",
            "^norm": "post_layernorm",
            "attn.proj": "attn.out_proj",
            "attn": "self_attn",
            "blocks": "encoder.layers",
            "^(?!head)": "vision_model.",
            "^head": "visual_projection",
        }
    )


def resnet():
    config = transformers.ResNetConfig(hidden_sizes=[32, 48, 64, 96], depths=[1, 2, 1, 1], num_labels=10)
    return classifier(transformers.ResNetForImageClassification(config))


def timm_resnet():
    return timm.models.ResNet(
        timm.models.resnet.Bottleneck, [1, 2, 1, 1], channels=(8, 12, 16, 24), num_classes=10
    )


def resnet_to_timm(state):
    return state.rename(
        {
            "resnet.embedder.embedder": "layer.0",
            r"resnet.encoder.stages.(\d).layers": lambda m: f"layer{int(m[1]) + 1}",
            r"layer\.(\d).convolution": lambda m: f"conv{int(m[1]) + 1}",
            r"layer\.(\d).normalization": lambda m: f"bn{int(m[1]) + 1}",
            "shortcut.convolution": "downsample.0",
            "shortcut.normalization": "downsample.1",
            "classifier.1": "fc",
        }
    )


def convnext():
    config = transformers.ConvNextV2Config(
        hidden_sizes=[32, 40, 48, 64], depths=[1, 1, 1, 1], num_labels=10, layer_norm_eps=1e-6
    )
    return classifier(transformers.ConvNextV2ForImageClassification(config))


def timm_convnext():
    return timm.models.ConvNeXt(
        depths=(1, 1, 1, 1),
        dims=(32, 40, 48, 64),
        use_grn=True,
        ls_init_value=None,
        conv_mlp=True,
        num_classes=10,
    )


def convnext_to_timm(state):
    state.change("grn", torch.flatten).change(r"pwconv\d.weight", lambda w: w[..., None, None])
    return state.rename(
        {
            "convnextv2.embeddings.patch_embeddings": "stem.0",
            "convnextv2.embeddings.layernorm": "stem.1",
            "convnextv2.layernorm": "head.norm",
            "convnextv2.encoder.": "",
            r"\.layers": ".blocks",
            "dwconv": "conv_dw",
            "layernorm": "norm",
            "pwconv": "mlp.fc",
            "grn": "mlp.grn",
            "downsampling_layer": "downsample",
            "classifier": "head.fc",
        }
    )


def swin():
    config = transformers.Swinv2Config(**SWIN, image_size=32, mlp_ratio=2.0, num_labels=10)
    return classifier(transformers.Swinv2ForImageClassification(config))


def timm_swin():
    return timm.models.SwinTransformerV2(**SWIN, img_size=32, mlp_ratio=2.0, num_classes=10)


def swin_to_timm(state):
    return state.join(["query.weight", "key.weight", "value.weight"], "qkv.weight").rename(
        {
            r"swinv2\.(encoder\.)?": "",
            "embeddings.patch_embeddings.projection": "patch_embed.proj",
            "embeddings.norm": "patch_embed.norm",
            "attention.self": "attn",
            "attention.output.dense": "attn.proj",
            "continuous_position_bias": "cpb",
            "query.bias": "q_bias",
            "value.bias": "v_bias",
            "intermediate.dense": "mlp.fc1",
            "output.dense": "mlp.fc2",
            "layernorm_before": "norm1",
            "layernorm_after": "norm2",
            "layernorm": "norm",
            "0.downsample": "1.downsample",
            "classifier": "head.fc",
        }
    )


def sam():
    config = transformers.SamVisionConfig(
        hidden_size=48,
        output_channels=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        image_size=24,
        patch_size=4,
        mlp_dim=96,
        window_size=3,
        global_attn_indexes=[1],
    )
    return exposed(
        transformers.SamVisionModel(config), lambda self, pixel_values: call(self, pixel_values)[0]
    )


def timm_sam():
    model = VisionTransformerSAM(
        img_size=24,
        patch_size=4,
        embed_dim=48,
        depth=2,
        num_heads=4,
        mlp_ratio=2,
        use_rel_pos=True,
        window_size=3,
        global_attn_indexes=[1],
        neck_chans=32,
        num_classes=0,
    )
    return exposed(model, lambda self, x: self.forward_features(x))


def sam_to_timm(state):
    return state.rename(
        {
            "vision_encoder.": "",
            "projection": "proj",
            "neck.conv1": "neck.0",
            "neck.layer_norm1": "neck.1",
            "neck.conv2": "neck.2",
            "neck.layer_norm2": "neck.3",
            "layers": "blocks",
            "layer_norm": "norm",
            "lin": "fc",
        }
    )


def densenet():
    return torchvision.models.DenseNet(12, (2, 2), 32, 2, num_classes=10)


class Affine(Parts):
    """Caffe2's frozen batch norm."""

    def __init__(self, width):
        super().__init__(s=nn.Parameter(torch.ones(width)), b=nn.Parameter(torch.zeros(width)))

    def forward(self, x):
        return x * self.s.view(1, -1, 1, 1) + self.b.view(1, -1, 1, 1)


def caffe_densenet():
    model = densenet()
    for key, module in list(model.named_modules()):
        if isinstance(module, nn.BatchNorm2d):
            model.set_submodule(key, Affine(module.num_features))
    return exposed(model, lambda self, x: call(self, x.flip(1)))


def densenet_to_caffe(state):
    for norm in norms(state):
        scale = state[f"{norm}.s"] = (
            state.pop(f"{norm}.weight") / (state.pop(f"{norm}.running_var") + 1e-5).sqrt()
        )
        state[f"{norm}.b"] = state.pop(f"{norm}.bias") - state.pop(f"{norm}.running_mean") * scale
    return state.drop("num_batches").change("conv0", lambda w: w.flip(1))


def mobilenet():
    model = torchvision.models.MobileNetV2(10, inverted_residual_setting=[[1, 16, 1, 1], [3, 24, 2, 2]])
    model.features[-1] = torchvision.ops.Conv2dNormActivation(24, 96, 1, activation_layer=nn.ReLU6)
    model.classifier[1] = nn.Linear(96, 10)
    return model


class LiteConv(Parts):
    """TensorFlow Lite's convolution: channels last, in images and in filters."""

    def __init__(self, inputs, outputs, size=1, stride=1, linear=False):
        super().__init__(depthwise=inputs is None, stride=stride, linear=linear, bias=parameter(outputs))
        self.filter = (
            parameter(1, size, size, outputs) if self.depthwise else parameter(outputs, size, size, inputs)
        )

    def forward(self, x):
        weight = self.filter.permute(3, 0, 1, 2) if self.depthwise else self.filter.permute(0, 3, 1, 2)
        x = F.conv2d(
            x.permute(0, 3, 1, 2),
            weight,
            self.bias,
            self.stride,
            weight.shape[-1] // 2,
            1,
            len(weight) if self.depthwise else 1,
        )
        return (x if self.linear else x.clamp(0, 6)).permute(0, 2, 3, 1)


class LiteMobileNet(Parts):
    def __init__(self):
        last = partial(LiteConv, linear=True)
        ops = nn.Sequential(
            LiteConv(3, 32, 3, 2),
            LiteConv(None, 32, 3),
            last(32, 16),
            LiteConv(16, 48),
            LiteConv(None, 48, 3, 2),
            last(48, 24),
            LiteConv(24, 72),
            LiteConv(None, 72, 3),
            last(72, 24),
            LiteConv(24, 96),
            last(96, 10),
        )
        super().__init__(ops=ops)

    def forward(self, x):
        ops, x = list(self.ops), x.permute(0, 2, 3, 1)
        for op in ops[:6]:
            x = op(x)
        x = ops[9](x + ops[8](ops[7](ops[6](x))))
        return ops[10](x.mean((1, 2), keepdim=True)).flatten(1)


def mobilenet_to_lite(state):
    state.change("classifier.1.weight", lambda w: w[..., None, None])
    convs = [key.removesuffix(".weight") for key, tensor in state.items() if tensor.ndim == 4]
    for conv, norm in zip(convs[:-1], norms(state), strict=True):
        fold(state, conv, norm)
    for index, conv in enumerate(convs):
        weight = state.pop(f"{conv}.weight")
        state[f"ops.{index}.filter"] = (
            weight.permute(1, 2, 3, 0) if weight.shape[1] == 1 else weight.permute(0, 2, 3, 1)
        )
        state[f"ops.{index}.bias"] = state.pop(f"{conv}.bias")
    return state


class Conv(Parts):
    def __init__(self, inputs, outputs, size=1, stride=1, fused=False):
        super().__init__(conv=nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=fused))
        self.bn = nn.Identity() if fused else nn.BatchNorm2d(outputs, 1e-3)

    def forward(self, x):
        return F.silu(self.bn(self.conv(x)))


class Yolo(Parts):
    """With `deployed`, norms are folded and the two branches have a convolution each."""

    def __init__(self, deployed=False):
        conv = partial(Conv, fused=deployed)
        super().__init__(deployed=deployed, stem=conv(3, 32, 3, 2), down=conv(32, 48, 3, 2))
        if deployed:
            self.short, self.main = conv(48, 24), conv(48, 24)
        else:
            self.cv1 = conv(48, 48)
        self.m = repeated(2, lambda: nn.Sequential(conv(24, 24, 3), conv(24, 24, 3)))
        self.cv2, self.box, self.cls = conv(96, 48), nn.Conv2d(48, 16, 1), nn.Conv2d(48, 10, 1)

    def forward(self, x):
        x = self.down(self.stem(x))
        ys = [self.short(x), self.main(x)] if self.deployed else list(self.cv1(x).chunk(2, 1))
        for block in self.m:
            ys.append(ys[-1] + block(ys[-1]))
        x = self.cv2(torch.cat(ys, 1))
        return self.box(x), self.cls(x).sigmoid()


def deploy_yolo(state):
    for norm in norms(state):
        fold(state, norm.replace("bn", "conv"), norm, 1e-3)
    return state.split("cv1", ["short", "main"])


class MixBlock(Parts):
    """SegFormer's block, with the linear layers of its authors or the modules of MMSegmentation."""

    def __init__(self, width, heads, ratio, mmseg):
        super().__init__(
            mmseg=mmseg,
            heads=heads,
            norm1=nn.LayerNorm(width),
            norm2=nn.LayerNorm(width),
            sr=nn.Conv2d(width, width, ratio, ratio),
            norm=nn.LayerNorm(width),
        )
        depthwise = nn.Conv2d(2 * width, 2 * width, 3, padding=1, groups=2 * width)
        if mmseg:
            self.attn = nn.MultiheadAttention(width, heads, batch_first=True)
            self.ffn = nn.Sequential(
                nn.Conv2d(width, 2 * width, 1), depthwise, nn.GELU(), nn.Conv2d(2 * width, width, 1)
            )
        else:
            self.q, self.kv, self.proj = (
                nn.Linear(width, width),
                nn.Linear(width, 2 * width),
                nn.Linear(width, width),
            )
            self.fc1, self.dwconv, self.fc2 = (
                nn.Linear(width, 2 * width),
                depthwise,
                nn.Linear(2 * width, width),
            )

    def forward(self, x, size):
        y = self.norm1(x)
        context = self.norm(self.sr(y.mT.unflatten(2, size)).flatten(2).mT)
        if self.mmseg:
            x = x + self.attn(y, context, context)[0]
            return x + self.ffn(self.norm2(x).mT.unflatten(2, size)).flatten(2).mT
        x = x + self.proj(attend(self.q(y), *self.kv(context).chunk(2, -1), self.heads))
        return x + self.fc2(F.gelu(self.dwconv(self.fc1(self.norm2(x)).mT.unflatten(2, size)).flatten(2).mT))


class MixTransformer(Parts):
    def __init__(self, mmseg=False):
        super().__init__(stages=nn.ModuleList())
        for inputs, width, heads, ratio in [(3, 32, 1, 4), (32, 64, 2, 2)]:
            self.stages.append(
                Parts(
                    embed=nn.Conv2d(inputs, width, 3, 2, 1),
                    first=nn.LayerNorm(width),
                    block=MixBlock(width, heads, ratio, mmseg),
                    last=nn.LayerNorm(width),
                )
            )

    def forward(self, x):
        features = []
        for stage in self.stages:
            x = stage.embed(x)
            size = x.shape[2:]
            x = stage.last(stage.block(stage.first(x.flatten(2).mT), size)).mT.unflatten(2, size)
            features.append(x)
        return tuple(features)


def mix_to_mmseg(state):
    state.join([".q.", ".kv."], ".attn.in_proj_").change(r"fc\d.weight", lambda w: w[..., None, None])
    return state.rename({r"\.proj": ".attn.out_proj", "fc1": "ffn.0", "dwconv": "ffn.1", "fc2": "ffn.3"})


PAIRS = [
    Pair("vit-torchvision-timm", torchvision_vit, vit, normal(3, 24, 24), vit_to_timm),
    Pair("timm-clip-tanh", timm_clip, clip, normal(3, 24, 24), timm_to_clip, code_differs=True),
    Pair("resnet-timm", resnet, timm_resnet, normal(3, 64, 64), resnet_to_timm, trained=False),
    Pair("convnextv2-timm", convnext, timm_convnext, normal(3, 64, 64), convnext_to_timm),
    Pair("swinv2-timm", swin, timm_swin, normal(3, 32, 32), swin_to_timm),
    Pair("sam-timm", sam, timm_sam, normal(3, 24, 24), sam_to_timm),
    Pair("densenet-caffe", densenet, caffe_densenet, normal(3, 32, 32), densenet_to_caffe),
    Pair("mobilenet-lite", mobilenet, LiteMobileNet, normal(3, 24, 24), mobilenet_to_lite),
    Pair("yolo-deployed", Yolo, lambda: Yolo(deployed=True), normal(3, 24, 32), deploy_yolo),
    Pair(
        "segformer-mmseg", MixTransformer, lambda: MixTransformer(mmseg=True), normal(3, 24, 32), mix_to_mmseg
    ),
]
