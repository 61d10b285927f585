"""The pairs that the matcher was developed on. Each function gives the source and the target."""

import timm
import torchvision.models as tv
import transformers as hf
from match_models import Expected, Flax, Keras, Published, Torch, Transformers, images, tokens, vectors
from torch import nn

PAIRS = {}


def pair(build):
    PAIRS[build.__name__] = build
    return build


def classifier(module, size=32, kind=Torch):
    return kind(module, lambda m: m(images(size)) if kind is Torch else m(images(size)).logits)


def timm_vit():
    return classifier(
        timm.models.VisionTransformer(
            img_size=32, patch_size=8, embed_dim=16, depth=3, num_heads=2, num_classes=10
        )
    )


VIT = dict(
    image_size=32,
    patch_size=8,
    hidden_size=16,
    num_hidden_layers=3,
    num_attention_heads=2,
    intermediate_size=64,
    layer_norm_eps=1e-6,
    num_labels=10,
)


@pair
def vit_timm_to_transformers():
    return timm_vit(), classifier(hf.ViTForImageClassification(hf.ViTConfig(**VIT)), kind=Published)


@pair
def vit_transformers_to_timm():
    return classifier(hf.ViTForImageClassification(hf.ViTConfig(**VIT)), kind=Transformers), timm_vit()


@pair
def vit_torchvision_to_timm():
    return classifier(tv.VisionTransformer(32, 8, 3, 2, 16, 64, num_classes=10)), timm_vit()


@pair
def resnet_torchvision_to_transformers():
    depths = [2, 2, 3, 1]
    config = hf.ResNetConfig(
        depths=depths, hidden_sizes=[64, 128, 256, 512], layer_type="basic", num_labels=10
    )
    return (
        classifier(tv.ResNet(tv.resnet.BasicBlock, depths, num_classes=10)),
        classifier(hf.ResNetForImageClassification(config), kind=Published),
    )


@pair
def convnext_torchvision_to_transformers():
    widths, depths = [8, 16, 24, 32], [2, 2, 3, 2]
    stages = map(tv.convnext.CNBlockConfig, widths, [*widths[1:], None], depths)
    config = hf.ConvNextConfig(hidden_sizes=widths, depths=depths, num_labels=10, layer_norm_eps=1e-6)
    return (
        classifier(tv.ConvNeXt(list(stages), num_classes=10)),
        classifier(hf.ConvNextForImageClassification(config), kind=Published),
    )


@pair
def mobilenet_torchvision_to_timm():
    return (
        classifier(tv.mobilenet_v2(width_mult=0.5, num_classes=10)),
        classifier(timm.create_model("mobilenetv2_050", num_classes=10)),
    )


@pair
def swin_timm_to_transformers():
    shared = dict(patch_size=2, embed_dim=8, depths=[2, 2, 2], num_heads=[1, 2, 4], window_size=4)
    config = hf.SwinConfig(image_size=32, num_labels=10, **shared)
    return (
        classifier(timm.models.SwinTransformer(img_size=32, num_classes=10, **shared)),
        classifier(hf.SwinForImageClassification(config), kind=Transformers),
    )


def torch_encoder(width=16, **options):
    layer = nn.TransformerEncoderLayer(width, 2, 4 * width, batch_first=True, **options)
    norm = nn.LayerNorm(width, layer.norm1.eps) if layer.norm_first else None
    return nn.TransformerEncoder(layer, 3, norm, enable_nested_tensor=False)


@pair
def gpt2_to_linear_layers():
    config = hf.GPT2Config(
        vocab_size=50, n_positions=16, n_embd=16, n_layer=3, n_head=2, activation_function="gelu"
    )
    target = nn.ModuleDict(
        dict(
            token_embedding=nn.Embedding(50, 16),
            position_embedding=nn.Embedding(16, 16),
            decoder=torch_encoder(activation="gelu", norm_first=True),
            output=nn.Linear(16, 50, bias=False),
        )
    )
    target.output.weight = target.token_embedding.weight

    def run(m):
        x = m.token_embedding(tokens()) + m.position_embedding.weight[:7]
        return m.output(m.decoder(x, nn.Transformer.generate_square_subsequent_mask(7)))

    return Published(hf.GPT2LMHeadModel(config), lambda m: m(tokens()).logits), Torch(target, run)


@pair
def bert_to_torch_encoder():
    config = hf.BertConfig(hidden_size=16, num_hidden_layers=3, num_attention_heads=2, intermediate_size=64)
    config._attn_implementation = "eager"
    source = hf.models.bert.modeling_bert.BertEncoder(config)
    return (
        Transformers(source, lambda m: m(vectors(16))[0]),
        Torch(torch_encoder(activation="gelu", layer_norm_eps=1e-12), lambda m: m(vectors(16))),
    )


DECODER = dict(
    vocab_size=50,
    hidden_size=16,
    intermediate_size=24,
    num_hidden_layers=3,
    num_attention_heads=4,
    num_key_value_heads=2,
    rms_norm_eps=1e-6,
    pad_token_id=0,
    eos_token_id=1,
)


def decoder(module, kind=Published):
    return kind(module, lambda m: m(tokens()).logits)


@pair
def grouped_queries_llama_to_phi3():
    return decoder(hf.LlamaForCausalLM(hf.LlamaConfig(**DECODER))), decoder(
        hf.Phi3ForCausalLM(hf.Phi3Config(**DECODER))
    )


@pair
def experts_published_to_stacked():
    config = hf.MixtralConfig(num_local_experts=4, **DECODER)
    return decoder(hf.MixtralForCausalLM(config)), decoder(hf.MixtralForCausalLM(config), Transformers)


def flax_encoder(scanned):
    import flax.linen as fnn

    class Block(fnn.Module):
        @fnn.compact
        def __call__(self, x, _=None):
            x = x + fnn.MultiHeadDotProductAttention(2)(fnn.LayerNorm(1e-5)(x))
            hidden = fnn.relu(fnn.Dense(64)(fnn.LayerNorm(1e-5)(x)))
            return x + fnn.Dense(16)(hidden), None

    class Encoder(fnn.Module):
        @fnn.compact
        def __call__(self, x):
            if scanned:
                x, _ = fnn.scan(Block, variable_axes={"params": 0}, split_rngs={"params": True}, length=3)()(
                    x, None
                )
            for _ in range(0 if scanned else 3):
                x, _ = Block()(x)
            return fnn.LayerNorm(1e-5)(x)

    return Flax(Encoder(), vectors(16)), Torch(torch_encoder(norm_first=True), lambda m: m(vectors(16)))


@pair
def encoder_flax_to_torch():
    return flax_encoder(scanned=False)


@pair
def scanned_encoder_flax_to_torch():
    return flax_encoder(scanned=True)


@pair
def resnet_flax_to_torchvision():
    import flax.linen as fnn

    def unit(x, width, size, stride):
        x = fnn.Conv(width, (size, size), stride, size // 2, use_bias=False)(x)
        return fnn.BatchNorm(use_running_average=True)(x)

    class Block(fnn.Module):
        width: int

        @fnn.compact
        def __call__(self, x):
            stride = self.width // x.shape[-1]
            y = unit(fnn.relu(unit(x, self.width, 3, stride)), self.width, 3, 1)
            return fnn.relu(y + (x if stride == 1 else unit(x, self.width, 1, stride)))

    class ResNet(fnn.Module):
        @fnn.compact
        def __call__(self, x):
            x = fnn.max_pool(fnn.relu(unit(x, 64, 7, 2)), (3, 3), (2, 2), [(1, 1), (1, 1)])
            for width in [64, 64, 128, 128, 256, 512]:
                x = Block(width)(x)
            return fnn.Dense(10)(x.mean((1, 2)))

    target = tv.ResNet(tv.resnet.BasicBlock, [2, 2, 1, 1], num_classes=10)
    return Flax(ResNet(), images(32).permute(0, 2, 3, 1)), classifier(target)


@pair
def cnn_keras_to_torch():
    from keras import Input, Sequential, layers

    source = Sequential(
        [
            Input((12, 12, 3)),
            *[
                layer
                for _ in range(3)
                for layer in (layers.Conv2D(8, 3), layers.BatchNormalization(epsilon=1e-5), layers.ReLU())
            ],
            layers.DepthwiseConv2D(3),
            layers.Flatten(),
            layers.Dense(20, "relu"),
            layers.Dense(20, "relu"),
            layers.Dense(10),
        ]
    )
    target = nn.Sequential(
        *[layer for width in (3, 8, 8) for layer in (nn.Conv2d(width, 8, 3), nn.BatchNorm2d(8), nn.ReLU())],
        nn.Conv2d(8, 8, 3, groups=8),
        nn.Flatten(),
        *(nn.Linear(128, 20), nn.ReLU(), nn.Linear(20, 20), nn.ReLU(), nn.Linear(20, 10)),
    )
    return Keras(source, images(12).permute(0, 2, 3, 1)), classifier(target, 12)


@pair
def encoder_keras_to_torch():
    from keras import Input, Model, layers

    x = start = Input((7, 16))
    for _ in range(3):
        x = layers.LayerNormalization(epsilon=1e-5)(x + layers.MultiHeadAttention(2, 8)(x, x))
        x = layers.LayerNormalization(epsilon=1e-5)(x + layers.Dense(16)(layers.Dense(64, "relu")(x)))
    return Keras(Model(start, x), vectors(16)), Torch(torch_encoder(), lambda m: m(vectors(16)))


def golden(case):
    return Expected(case, is_source=True), Expected(case, is_source=False)


for case in ["pvt", "beit-vision", "beit-classification"]:
    PAIRS["golden_" + case.replace("-", "_")] = lambda case=case: golden(case)
