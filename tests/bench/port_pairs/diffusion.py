"""Pairs of diffusion models."""

import diffusers
import torch

from . import dit_models, unet_models
from .pair import Pair, call, exposed, normal
from .state import TO_QKV, reordered, ungrouped

LEVELS = {"block_out_channels": (32, 64), "layers_per_block": 1, "norm_num_groups": 8, "sample_size": 8}
PATCHES = {
    "num_attention_heads": 3,
    "attention_head_dim": 16,
    "num_layers": 2,
    "sample_size": 8,
    "out_channels": 8,
    "norm_eps": 1e-6,
}


def noisy(channels=4):
    return torch.randn(2, channels, 8, 8), torch.randint(1000, (2,))


def captioned():
    return *noisy(), torch.randn(2, 5, 24)


def labelled():
    return *noisy(), torch.randint(10, (2,))


def unet_names(upsampler):
    """From the names of diffusers to those of latent-diffusion."""
    names = {
        "time_embedding.linear_1": "time_embed.0",
        "time_embedding.linear_2": "time_embed.2",
        "conv_in": "input_blocks.0.0",
        "conv_norm_out": "out.0",
        "conv_out": "out.2",
        "down_blocks.0.downsamplers.0.conv": "input_blocks.2.0.op",
        "up_blocks.0.upsamplers.0": f"output_blocks.1.{upsampler}",
        "mid_block.attentions.0": "middle_block.1",
    }
    blocks = {"mid_block.resnets.0": "middle_block.0", "mid_block.resnets.1": "middle_block.2"}
    for level in (0, 1):
        for table, kind, place in [(blocks, "resnets", 0), (names, "attentions", 1)]:
            table[f"down_blocks.{level}.{kind}.0"] = f"input_blocks.{2 * level + 1}.{place}"
            for index in (0, 1):
                table[f"up_blocks.{level}.{kind}.{index}"] = f"output_blocks.{2 * level + index}.{place}"
    inner = {
        "norm1": "in_layers.0",
        "conv1": "in_layers.2",
        "time_emb_proj": "emb_layers.1",
        "norm2": "out_layers.0",
        "conv2": "out_layers.3",
        "conv_shortcut": "skip_connection",
    }
    return {f"{a}.{c}": f"{b}.{d}" for a, b in blocks.items() for c, d in inner.items()} | names


def conditional_unet():
    model = diffusers.UNet2DConditionModel(
        **LEVELS,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=24,
        attention_head_dim=4,
    )
    return exposed(
        model,
        lambda self, sample, timestep, encoder_hidden_states: call(
            self, sample, timestep, encoder_hidden_states
        )[0],
    )


def unconditional_unet():
    model = diffusers.UNet2DModel(
        **LEVELS,
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
        attention_head_dim=16,
        attn_norm_num_groups=8,
        resnet_time_scale_shift="scale_shift",
        flip_sin_to_cos=False,
    )
    return exposed(model, lambda self, sample, timestep: call(self, sample, timestep)[0])


def guided_to_diffusers(state):
    state.change("(qkv|proj_out).weight", lambda w: w[..., 0]).split("qkv", TO_QKV, ungrouped(4))
    state.change("time_embed.0.weight", reordered(1, 0, dim=1))
    names = {f"^{theirs}": ours for ours, theirs in unet_names(2).items()}
    return state.rename(names | {r"\.norm\.": ".group_norm.", "proj_out": "to_out.0"})


def autoencoder():
    def forward(self, sample):
        posterior = self.encode(sample).latent_dist
        return self.decode(posterior.mean).sample, posterior.mean, posterior.logvar

    model = diffusers.AutoencoderKL(
        **LEVELS, down_block_types=("DownEncoderBlock2D",) * 2, up_block_types=("UpDecoderBlock2D",) * 2
    )
    return exposed(model, forward)


def autoencoder_to_ldm(state):
    return state.change(r"\.to_.*weight", lambda w: w[..., None, None]).rename(
        {
            r"mid_block.resnets.(\d)": lambda m: f"mid.block_{int(m[1]) + 1}",
            "mid_block.attentions.0": "mid.attn_1",
            r"up_blocks.(\d)": lambda m: f"up.{1 - int(m[1])}",
            "down_blocks": "down",
            "resnets": "block",
            "samplers.0": "sample",
            "conv_shortcut": "nin_shortcut",
            "conv_norm_out": "norm_out",
            "group_norm": "norm",
            "to_out.0": "proj_out",
            r"\.to_": ".",
        }
    )


def flux():
    def forward(self, hidden_states, encoder_hidden_states, pooled_projections, timestep, img_ids, txt_ids):
        return call(
            self, hidden_states, encoder_hidden_states, pooled_projections, timestep, img_ids, txt_ids
        )[0]

    model = diffusers.FluxTransformer2DModel(
        in_channels=16,
        num_layers=1,
        num_single_layers=2,
        attention_head_dim=16,
        num_attention_heads=3,
        joint_attention_dim=32,
        pooled_projection_dim=24,
        axes_dims_rope=(4, 6, 6),
    )
    return exposed(model, forward)


def flux_inputs():
    grid = torch.cartesian_prod(torch.zeros(1), torch.arange(4.0), torch.arange(4.0))
    return (
        torch.randn(2, 16, 16),
        torch.randn(2, 5, 32),
        torch.randn(2, 24),
        torch.rand(2),
        grid,
        torch.zeros(5, 3),
    )


def flux_to_original(state):
    state.join(
        ["proj_mlp", *(f"attn.{name}" for name in TO_QKV)], "linear1", lambda ws: torch.cat([*ws[1:], ws[0]])
    )
    state.join([f"attn.{name}" for name in TO_QKV], "img_attn.qkv")
    state.join([f"attn.add_{name}_proj" for name in "qkv"], "txt_attn.qkv")
    return state.change("norm_out", reordered(1, 0)).rename(
        {
            "time_text_embed.timestep_embedder": "time_in",
            "time_text_embed.text_embedder": "vector_in",
            "linear_1": "in_layer",
            "linear_2": "out_layer",
            "context_embedder": "txt_in",
            "x_embedder": "img_in",
            "norm_out.linear": "final_layer.adaLN_modulation.1",
            "^proj_out": "final_layer.linear",
            r"single_transformer_blocks.(\d).(attn\.)?": r"single_blocks.\1.",
            "transformer_blocks": "double_blocks",
            "norm1.linear": "img_mod.1",
            "norm1_context.linear": "txt_mod.1",
            "norm.linear": "modulation.1",
            "proj_out": "linear2",
            "attn.norm_added": "txt_attn.norm",
            r"\.attn.norm": ".img_attn.norm",
            "norm_q": "norm.query_norm",
            "norm_k": "norm.key_norm",
            "attn.to_out.0": "img_attn.proj",
            "attn.to_add_out": "txt_attn.proj",
            "ff_context": "txt_mlp",
            r"\.ff\.": ".img_mlp.",
            "net.0.proj": "fc1",
            "net.2": "fc2",
        }
    )


def dit():
    return exposed(
        diffusers.DiTTransformer2DModel(**PATCHES, num_embeds_ada_norm=10),
        lambda self, hidden_states, timestep, class_labels: call(self, hidden_states, timestep, class_labels)[
            0
        ],
    )


def dit_to_diffusers(state):
    for ours, theirs in [
        ("t_embedder", "timestep_embedder"),
        ("y_embedder", "class_embedder.embedding_table"),
    ]:
        state.split(ours, [f"blocks.{index}.norm1.emb.{theirs}" for index in (0, 1)], lambda w: (w, w))
    return (
        state.drop("pos_embed")
        .split("qkv", TO_QKV)
        .rename(
            {
                "x_embedder": "pos_embed.proj",
                "in_layer": "linear_1",
                "out_layer": "linear_2",
                "final_layer.adaLN_modulation.1": "proj_out_1",
                "final_layer.linear": "proj_out_2",
                "blocks": "transformer_blocks",
                "adaLN_modulation.1": "norm1.linear",
                "attn.proj": "attn.to_out.0",
                "attn": "attn1",
                "mlp.fc1": "ff.net.0.proj",
                "mlp.fc2": "ff.net.2",
            }
        )
    )


def pixart():
    return exposed(
        diffusers.PixArtTransformer2DModel(**PATCHES, cross_attention_dim=48, caption_channels=24),
        lambda self, hidden_states, timestep, encoder_hidden_states: call(
            self, hidden_states, encoder_hidden_states, timestep
        )[0],
    )


def pixart_to_original(state):
    state.join([f"attn1.{name}" for name in TO_QKV], "attn.qkv").join(
        ["attn2.to_k", "attn2.to_v"], "kv_linear"
    )
    return state.rename(
        {
            "^scale_shift_table": "final_layer.scale_shift_table",
            "proj_out": "final_layer.linear",
            "pos_embed.proj": "x_embedder",
            "adaln_single.emb.timestep_embedder.linear_1": "t_embedder.in_layer",
            "adaln_single.emb.timestep_embedder.linear_2": "t_embedder.out_layer",
            "adaln_single.linear": "t_block.1",
            "caption_projection.linear_": "y_embedder.fc",
            "transformer_blocks": "blocks",
            "attn1.to_out.0": "attn.proj",
            "attn2.to_q": "q_linear",
            "attn2.to_out.0": "cross_proj",
            "ff.net.0.proj": "mlp.fc1",
            "ff.net.2": "mlp.fc2",
        }
    )


PAIRS = [
    Pair(
        "unet-ldm",
        conditional_unet,
        lambda: unet_models.Unet(4, unet_models.SpatialTransformer, attends_at=32, modulates=False),
        captioned,
        lambda state: state.rename(unet_names(1)),
    ),
    Pair("autoencoder-ldm", autoencoder, unet_models.Autoencoder, normal(3, 12, 12), autoencoder_to_ldm),
    Pair(
        "guided-diffusers",
        lambda: unet_models.Unet(3, unet_models.HeadMajorAttention, attends_at=64, modulates=True),
        unconditional_unet,
        lambda: noisy(3),
        guided_to_diffusers,
    ),
    Pair("flux-original", flux, dit_models.Flux, flux_inputs, flux_to_original),
    Pair("dit-diffusers", lambda: dit_models.Dit(frequency_shift=1), dit, labelled, dit_to_diffusers),
    Pair("pixart-original", pixart, dit_models.PixArt, captioned, pixart_to_original, trained=False),
]
