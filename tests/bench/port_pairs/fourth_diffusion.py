"""A fourth set of pairs of diffusion models."""

import diffusers
import torch
from diffusers.models.autoencoders import autoencoder_dc
from diffusers.models.autoencoders.autoencoder_kl_temporal_decoder import TemporalDecoder

from . import fourth_diffusion_models as models
from .layers import angles, through
from .pair import Pair, call, exposed, noisy, normal
from .state import TO_QKV, reordered

GLU_CONV = {"(inverted|depth|point)_conv": r"conv_\1"}


def lumina():
    model = diffusers.Lumina2Transformer2DModel(
        8, 2, 4, 4, 48, 2, 1, 4, 2, 16, 0.5, axes_dim_rope=(4, 4, 4), axes_lens=(8, 8, 8), cap_feat_dim=24
    )

    # The library's forward turns the captions' lengths into Python numbers, which torch.export cannot follow.
    def forward(self, latent, t, context):
        c, text = self.time_caption_embed(latent, t, context)
        words = context.shape[1]
        turns = self.rope_embedder._get_freqs_cis(models.text_and_image_places(words)[None])
        x = self.x_embedder(latent.view(-1, 4, 4, 2, 4, 2).permute(0, 2, 4, 3, 5, 1).flatten(3).flatten(1, 2))
        text = self.context_refiner[0](text, None, turns[:, :words])
        x = torch.cat([text, self.noise_refiner[0](x, None, turns[:, words:], c)], 1)
        return models.unpatchify(self.norm_out(through(self.layers, x, None, turns, c), c)[:, words:], 4)

    return exposed(model, forward)


def lumina_to_diffusers(state):
    return state.split("qkv", TO_QKV, lambda w: w.split([48, 24, 24])).rename(
        {
            "_refiner": "_refiner.0",
            "t_embedder.fc": "time_caption_embed.timestep_embedder.linear_",
            "cap_embedder": "time_caption_embed.caption_embedder",
            "final_layer.adaLN_modulation": "norm_out.linear_1",
            "final_layer.linear": "norm_out.linear_2",
            "adaLN_modulation": "norm1.linear",
            "^(context.*)attention_norm1": r"\1norm1",
            "attention_norm1": "norm1.norm",
            "attention_norm2": "norm2",
            "attention": "attn",
            "attn.out": "attn.to_out.0",
            "([qk])_norm": r"norm_\1",
            r"\.w(\d)": r".linear_\1",
        }
    )


def sana():
    model = diffusers.SanaTransformer2DModel(8, 8, 2, 32, 2, 4, 16, 64, 24, 1.5, sample_size=4)
    return exposed(model, lambda self, latent, t, context: call(self, latent, context, t).sample)


def sana_to_diffusers(state):
    return (
        state.split("qkv", TO_QKV)
        .split("kv_linear", TO_QKV[1:])
        .rename(
            GLU_CONV
            | {
                "x_embedder": "patch_embed.proj",
                "t_embedder.fc": "time_embed.emb.timestep_embedder.linear_",
                "t_block": "time_embed.linear",
                "y_embedder.fc": "caption_projection.linear_",
                "attention_y_norm": "caption_norm",
                "blocks": "transformer_blocks",
                "attn.proj": "attn.to_out.0",
                r"\.attn": ".attn1",
                "cross_attn": "attn2",
                "q_linear": "to_q",
                "mlp": "ff",
                "final_layer.linear": "proj_out",
                r"final_layer\.": "",
            }
        )
    )


def mochi():
    model = diffusers.MochiTransformer3DModel(2, 4, 12, 2, 24, 4, text_embed_dim=32, time_embed_dim=32)
    return exposed(
        model,
        lambda self, latent, t, context: call(self, latent, context, t, torch.ones(context.shape[:2])).sample,
    )


def mochi_to_original(state):
    state.change("net.0.proj|norm_out", reordered(1, 0))
    state.join([f"attn1.{name}" for name in TO_QKV], "x.qkv")
    return state.join([f"attn1.add_{name}_proj" for name in "qkv"], "y.qkv").rename(
        {
            "patch_embed.proj": "x_embedder",
            "time_embed.timestep_embedder.linear_": "t_embedder.fc",
            "time_embed.pooler": "t5_y_embedder",
            "time_embed.caption_proj": "t5_yproj",
            "transformer_": "",
            "norm1.linear": "x.mod",
            "norm1_context.linear(_1)?": "y.mod",
            "attn1.norm_added_(.)": r"y.\1_norm",
            "attn1.norm_(.)": r"x.\1_norm",
            "attn1.to_out.0": "x.proj",
            "attn1.to_add_out": "y.proj",
            "ff_context": "y.mlp",
            "ff": "x.mlp",
            "net.0.proj": "w1",
            "net.2": "w2",
            "norm_out.linear": "final_layer.mod",
            "proj_out": "final_layer.linear",
        }
    )


def stable_audio():
    def forward(self, latent, t, context, seconds):
        angle = angles(latent.shape[2] + 1, 6).repeat(1, 2)
        return call(self, latent, t, context, seconds[:, None], (angle.cos(), angle.sin())).sample

    return exposed(diffusers.StableAudioDiTModel(12, 8, 2, 12, 4, 2, 8, 24, 32, 20, 24), forward)


def stable_audio_to_diffusers(state):
    state.split("to_qkv", TO_QKV).split("to_kv", TO_QKV[1:]).change("timestep_features", torch.flatten)
    return state.rename(
        {
            "timestep_features": "time_proj",
            "to_timestep_embed": "timestep_proj",
            "to_cond_embed": "cross_attention_proj",
            "to_global_embed": "global_proj",
            "fc1": "0",
            "fc2": "2",
            "project_": "proj_",
            "layers": "transformer_blocks",
            "pre_norm": "norm1",
            "cross_attend_norm": "norm2",
            "ff_norm": "norm3",
            "gamma": "weight",
            "beta": "bias",
            "self_attn": "attn1",
            "cross_attn": "attn2",
            "to_out": "to_out.0",
            "ff.glu": "ff.net.0.proj",
            "ff.out": "ff.net.2",
        }
    )


def hunyuan():
    model = diffusers.HunyuanDiT2DModel(
        2,
        16,
        4,
        2,
        sample_size=8,
        hidden_size=32,
        num_layers=4,
        mlp_ratio=2,
        cross_attention_dim=24,
        cross_attention_dim_t5=16,
        pooled_projection_dim=20,
        text_len=5,
        text_len_t5=6,
        use_style_cond_and_image_meta_size=False,
    )

    def forward(self, latent, t, clip, t5, mask):
        angle = models.grid_angles(models.grid(4, 4), 8).repeat_interleave(2, 1)
        return call(
            self, latent, t, clip, mask[:, :5], t5, mask[:, 5:], image_rotary_emb=(angle.cos(), angle.sin())
        ).sample

    return exposed(model, forward)


def padded_captions():
    mask = torch.cat([torch.arange(size) < torch.randint(2, size, (2, 1)) for size in (5, 6)], 1)
    return (*noisy(4, 8, 8, context=(5, 24))(), torch.randn(2, 6, 16), mask.long())


def hunyuan_to_diffusers(state):
    state.split("Wqkv", TO_QKV).split("kv_proj", TO_QKV[1:]).change("adaLN", reordered(1, 0))
    return state.rename(
        {
            "x_embedder": "pos_embed.proj",
            "mlp_t5.fc": "text_embedder.linear_",
            "^t_embedder": "timestep_embedder",
            "^(?=timestep|extra|pooler)": "time_extra_emb.",
            "embedder.fc": "embedder.linear_",
            "attn2.q_proj": "attn2.to_q",
            "out_proj": "to_out.0",
            "([qk])_norm": r"norm_\1",
            "norm([23])": lambda m: f"norm{5 - int(m[1])}",
            "norm1": "norm1.norm",
            "default_modulation": "norm1.linear",
            "mlp.fc1": "ff.net.0.proj",
            "mlp.fc2": "ff.net.2",
            "final_layer.adaLN_modulation": "norm_out.linear",
            "final_layer.linear": "proj_out",
        }
    )


def cascade():
    model = diffusers.StableCascadeUNet(
        4,
        4,
        16,
        2,
        24,
        (32, 48),
        (4, 4),
        (1, 1),
        (1, 1),
        clip_text_pooled_in_channels=20,
        timestep_conditioning_type=("sca",),
    )
    return exposed(model, lambda self, latent, t, clip: call(self, latent, t / 1000, clip).sample)


def cascade_to_diffusers(state):
    return state.split("in_proj_", [f"{name}." for name in TO_QKV]).rename(
        {
            "depthwise": "0.depthwise",
            "widen": "0.channelwise.0",
            "(gamma|beta)": r"0.channelwise.2.\1",
            "narrow": "0.channelwise.4",
            r"\.mapper": ".1.mapper",
            "attn": "2.attention",
            "out_proj": "to_out.0",
            "kv_mapper": "2.kv_mapper.1",
            "clip_mapper": "clip_txt_pooled_mapper",
            "^(embedding|clf)": r"\1.1",
            "downscaler": "down_downscalers.1.1",
            "upscaler": "up_upscalers.0.1",
        }
    )


def dc_decoder():
    return autoencoder_dc.Decoder(3, 8, 32, ("ResBlock", "EfficientViTBlock"), (32, 64), (2, 2), ((), (5,)))


def dc_to_diffusers(state):
    return (
        state.change("qkv|proj.conv", lambda w: w.flatten(1))
        .split("qkv", [f"attn.{name}" for name in TO_QKV])
        .rename(
            GLU_CONV
            | {
                "project_in": "conv_in",
                "upsample": "up_blocks.0.0.conv",
                r"fine.(\d)": lambda m: f"up_blocks.0.{int(m[1]) + 1}",
                "coarse": "up_blocks.1",
                "aggreg.0": "attn.to_qkv_multiscale.0.proj_in",
                "aggreg.1": "attn.to_qkv_multiscale.0.proj_out",
                "proj.conv": "attn.to_out",
                "proj.norm": "attn.norm_out",
                "local_module(.main)?": "conv_out",
                "project_out.0": "norm_out",
                "project_out.2": "conv_out",
            }
        )
    )


def dance():
    model = diffusers.UNet1DModel(
        extra_in_channels=16,
        time_embedding_dim=16,
        block_out_channels=(32, 64),
        down_block_types=("DownBlock1DNoSkip", "AttnDownBlock1D"),
        up_block_types=("AttnUpBlock1D", "UpBlock1DNoSkip"),
    )
    return exposed(model, lambda self, wave, t: call(self, wave, t).sample)


def dance_to_diffusers(state):
    def stage(old, indices, new):
        """Residual blocks and attention layers take turns."""
        roles = ["resnets", "attentions"]
        return {rf"^{old}.{index}\.": f"{new}.{roles[n % 2]}.{n // 2}." for n, index in enumerate(indices)}

    state.change("_proj.weight", lambda w: w[..., 0]).change("timestep_embed", torch.flatten)
    return state.split("qkv_proj", ["query", "key", "value"]).rename(
        stage("net.3.main.7.main", [*range(1, 7), *range(8, 14)], "mid_block")
        | stage("net.3.main", range(1, 7), "down_blocks.1")
        | stage("net.3.main", range(8, 14), "up_blocks.0")
        | {
            "net.3.main.7.main.0": "mid_block.down",
            "net.3.main.7.main.14": "mid_block.up",
            "net.3.main.0": "down_blocks.1.down",
            "net.3.main.14": "up_blocks.0.up",
            "^net.([012])": r"down_blocks.0.resnets.\1",
            r"^net.(\d)": lambda m: f"up_blocks.1.resnets.{int(m[1]) - 4}",
            r"\.norm": ".group_norm",
            "main.0": "conv_1",
            "main.1": "group_norm_1",
            "main.3": "conv_2",
            "main.4": "group_norm_2",
            "skip": "conv_skip",
            "out_proj": "proj_attn",
            "timestep_embed": "time_proj",
        }
    )


def adapter_to_diffusers(state):
    return state.rename(
        {
            r"body.(\d).in_conv": lambda m: f"body.{int(m[1]) // 2}.in_conv",
            r"body.(\d).block": lambda m: f"body.{int(m[1]) // 2}.resnets.{int(m[1]) % 2}.block",
            "^": "adapter.",
        }
    )


def temporal_decoder():
    return exposed(
        TemporalDecoder(block_out_channels=(64,)),
        lambda self, z: call(self, z.flatten(0, 1), torch.zeros(z.shape[:2]), 3),
    )


def video_decoder_to_diffusers(state):
    return state.change(r"attn_1.(?!norm).*weight", lambda w: w.flatten(1)).rename(
        {
            r"mid.block_(\d)": lambda m: f"mid_block.resnets.{int(m[1]) - 1}",
            "^block": "up_blocks.0.resnets",
            r"(\d)\.(norm\d|conv\d)": r"\1.spatial_res_block.\2",
            "time_stack": "temporal_res_block",
            "in_layers.0": "norm1",
            "in_layers.2": "conv1",
            "out_layers.0": "norm2",
            "out_layers.2": "conv2",
            "mix_factor": "time_mixer.mix_factor",
            r"attn_1.([qkv])\.": r"attn_1.to_\1.",
            "attn_1.norm": "attn_1.group_norm",
            "proj_out": "to_out.0",
            "mid.attn_1": "mid_block.attentions.0",
            "norm_out": "conv_norm_out",
            "time_mix_conv": "time_conv_out",
        }
    )


# Where biases are free, only their sum is seen.
PAIRS = [
    Pair("lumina2-diffusers", models.NextDit, lumina, noisy(4, 8, 8, context=(5, 24)), lumina_to_diffusers),
    Pair("sana-diffusers", models.Sana, sana, noisy(8, 4, 4, context=(5, 24)), sana_to_diffusers),
    Pair(
        "mochi-original",
        mochi,
        models.Mochi,
        noisy(4, 2, 6, 6, context=(5, 32)),
        mochi_to_original,
        free="(t_embedder.fc2|to_out).bias",
    ),
    Pair(
        "stable-audio-diffusers",
        models.StableAudio,
        stable_audio,
        lambda: (torch.randn(2, 8, 12), torch.rand(2), torch.randn(2, 5, 24), torch.randn(2, 20)),
        stable_audio_to_diffusers,
    ),
    Pair(
        "hunyuan-diffusers",
        models.HunyuanDit,
        hunyuan,
        padded_captions,
        hunyuan_to_diffusers,
        free=r"(time_extra_emb.*linear_2|norm1\.\w+).bias",
    ),
    Pair(
        "cascade-diffusers",
        models.Cascade,
        cascade,
        noisy(4, 8, 8, context=(1, 20)),
        cascade_to_diffusers,
        free=r"\.mapper(_sca)?.bias",
    ),
    Pair("dc-ae-diffusers", models.DcDecoder, dc_decoder, normal(8, 6, 6), dc_to_diffusers),
    Pair(
        "dance-diffusers",
        models.DanceUnet,
        dance,
        lambda: (torch.randn(2, 2, 32), torch.rand(2)),
        dance_to_diffusers,
    ),
    Pair(
        "t2i-adapter-diffusers",
        models.Adapter,
        lambda: diffusers.T2IAdapter(3, [32, 48, 48], 2, 4),
        normal(3, 32, 32),
        adapter_to_diffusers,
    ),
    Pair(
        "video-decoder-diffusers",
        models.VideoDecoder,
        temporal_decoder,
        normal(3, 4, 5, 5),
        video_decoder_to_diffusers,
    ),
]
