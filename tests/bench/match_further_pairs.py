"""More pairs that the matcher is tuned on. Each function gives the source and the target."""

import timm
import torchvision.models as tv
import transformers as hf
from match_models import Published, Torch, Transformers, images, vectors
from match_pairs import VIT, classifier
from torch import nn

FURTHER = {}
TIMM_VIT = dict(img_size=32, patch_size=8, embed_dim=16, depth=3, num_heads=2)


def pair(build):
    FURTHER[build.__name__] = build
    return build


@pair
def deit_timm_to_transformers():
    source = timm.models.VisionTransformerDistilled(num_classes=10, **TIMM_VIT)
    return classifier(source), classifier(
        hf.DeiTForImageClassificationWithTeacher(hf.DeiTConfig(**VIT)), kind=Published
    )


@pair
def beit_timm_to_transformers():
    source = timm.models.Beit(
        num_classes=10, use_abs_pos_emb=False, use_rel_pos_bias=True, init_values=0.1, **TIMM_VIT
    )
    config = hf.BeitConfig(use_relative_position_bias=True, **VIT)
    return classifier(source), classifier(hf.BeitForImageClassification(config), kind=Published)


@pair
def dinov2_transformers_to_timm():
    source = hf.Dinov2Model(hf.Dinov2Config(**VIT))
    target = timm.models.VisionTransformer(num_classes=0, init_values=1e-5, **TIMM_VIT)
    return (
        Published(source, lambda m: m(images(32)).last_hidden_state),
        Torch(target, lambda m: m.forward_features(images(32))),
    )


@pair
def clip_transformers_to_timm():
    config = hf.CLIPVisionConfig(**VIT, hidden_act="gelu", projection_dim=10)
    target = timm.models.VisionTransformer(num_classes=0, pre_norm=True, **TIMM_VIT)
    target.head = nn.Linear(16, 10, bias=False)
    return Published(
        hf.CLIPVisionModelWithProjection(config), lambda m: m(images(32)).image_embeds
    ), classifier(target)


@pair
def convnext_v2_timm_to_transformers():
    widths, depths = [8, 16, 24, 32], [2, 2, 3, 2]
    source = timm.models.ConvNeXt(
        dims=widths, depths=depths, use_grn=True, ls_init_value=None, conv_mlp=True, num_classes=10
    )
    config = hf.ConvNextV2Config(hidden_sizes=widths, depths=depths, num_labels=10, layer_norm_eps=1e-6)
    return classifier(source), classifier(hf.ConvNextV2ForImageClassification(config), kind=Published)


@pair
def swin_torchvision_to_timm():
    shared = dict(embed_dim=8, depths=[2, 2, 2], num_heads=[1, 2, 4], num_classes=10)
    return (
        classifier(tv.SwinTransformer([2, 2], window_size=[4, 4], **shared)),
        classifier(timm.models.SwinTransformer(img_size=32, patch_size=2, window_size=4, **shared)),
    )


@pair
def regnet_torchvision_to_transformers():
    widths, depths = [16, 32, 48, 64], [1, 2, 3, 2]
    blocks = tv.regnet.BlockParams(depths, widths, [8] * 4, [1.0] * 4, [2] * 4, se_ratio=0.25)
    config = hf.RegNetConfig(
        embedding_size=32, hidden_sizes=widths, depths=depths, groups_width=8, num_labels=10
    )
    return (
        classifier(tv.RegNet(blocks, num_classes=10)),
        classifier(hf.RegNetForImageClassification(config), kind=Published),
    )


@pair
def efficientnet_torchvision_to_timm():
    return classifier(tv.efficientnet_b0(num_classes=10)), classifier(
        timm.create_model("efficientnet_b0", num_classes=10)
    )


@pair
def pvt_v2_timm_to_transformers():
    shared = dict(depths=[2, 1, 2, 2], sr_ratios=[8, 4, 2, 1], mlp_ratios=[4, 4, 2, 2])
    widths, heads = [8, 16, 24, 32], [1, 2, 3, 4]
    source = timm.models.PyramidVisionTransformerV2(
        embed_dims=widths, num_heads=heads, num_classes=10, **shared
    )
    config = hf.PvtV2Config(
        image_size=64, hidden_sizes=widths, num_attention_heads=heads, num_labels=10, **shared
    )
    target = hf.PvtV2ForImageClassification(config)
    for module in [*source.modules(), *target.modules()]:
        if isinstance(module, nn.LayerNorm):
            module.eps = 1e-6
    return classifier(source, 64), classifier(target, 64, Transformers)


@pair
def bart_decoder_to_torch_decoder():
    config = hf.BartConfig(
        d_model=16, decoder_attention_heads=2, decoder_ffn_dim=64, activation_function="relu"
    )
    config._attn_implementation = "eager"
    source = nn.ModuleList(hf.models.bart.modeling_bart.BartDecoderLayer(config, i) for i in range(3))
    memory = vectors(16).flip(1)

    def run(layers):
        x = vectors(16)
        for layer in layers:
            x = layer(x, encoder_hidden_states=memory)
            x = x[0] if isinstance(x, tuple) else x
        return x

    target = nn.TransformerDecoder(nn.TransformerDecoderLayer(16, 2, 64, batch_first=True), 3)
    return Transformers(source, run), Torch(target, lambda m: m(vectors(16), memory))
