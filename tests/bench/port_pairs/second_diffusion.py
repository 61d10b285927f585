"""More pairs of diffusion models."""

import diffusers
import torch

from . import second_diffusion_models as models
from .pair import Pair, call, exposed, normal
from .second_language import head_major
from .state import TO_QKV, reordered

MLP = {"linear_1": "0", "linear_2": "2", "net.0.proj": "0", "net.2": "2"}


def steps():
    return torch.randint(1000, (2,))


def sd3():
    model = diffusers.SD3Transformer2DModel(
        sample_size=8,
        in_channels=4,
        out_channels=4,
        num_layers=2,
        attention_head_dim=12,
        num_attention_heads=4,
        joint_attention_dim=32,
        caption_projection_dim=48,
        pooled_projection_dim=20,
        pos_embed_max_size=6,
    )
    return exposed(
        model,
        lambda self, latent, context, pooled, timestep: call(self, latent, context, pooled, timestep)[0],
    )


def sd3_inputs():
    return torch.randn(2, 4, 8, 8), torch.randn(2, 6, 32), torch.randn(2, 20), steps()


def sd3_to_mmdit(state):
    state.join([f"attn.{name}" for name in TO_QKV], "x_block.qkv")
    state.join([f"attn.add_{name}_proj" for name in "qkv"], "context_block.qkv")
    return state.change("norm_out|1.norm1_context", reordered(1, 0)).rename(
        MLP
        | {
            "pos_embed.pos_embed": "pos_embed",
            "pos_embed.proj": "x_embedder",
            "time_text_embed.timestep": "t",
            "time_text_embed.text": "y",
            "transformer_blocks": "joint_blocks",
            "norm1.linear": "x_block.adaLN_modulation",
            "norm1_context.linear": "context_block.adaLN_modulation",
            "attn.to_out.0": "x_block.proj",
            "attn.to_add_out": "context_block.proj",
            "ff_context": "context_block.mlp",
            r"\.ff\.": ".x_block.mlp.",
            "norm_out.linear": "final_layer.adaLN_modulation",
            "proj_out": "final_layer.linear",
        }
    )


def wan():
    model = diffusers.WanTransformer3DModel(
        num_attention_heads=4,
        attention_head_dim=12,
        in_channels=4,
        out_channels=4,
        text_dim=24,
        freq_dim=32,
        ffn_dim=80,
        num_layers=2,
        rope_max_seq_len=8,
    )
    return exposed(model, lambda self, video, timestep, text: call(self, video, timestep, text)[0])


def wan_inputs():
    return torch.randn(2, 4, 2, 6, 6), steps(), torch.randn(2, 5, 24)


def wan_to_original(state):
    return state.rename(
        MLP
        | {
            "condition_embedder.(time|text)_embedder": r"\1_embedding",
            "condition_embedder.time_proj": "time_projection.1",
            "^scale_shift_table": "head.modulation",
            "proj_out": "head.head",
            "scale_shift_table": "modulation",
            "attn1": "self_attn",
            "attn2": "cross_attn",
            "to_out.0": "o",
            r"\.to_": ".",
            "norm2": "norm3",
        }
    )


def tiny_autoencoder():
    def forward(self, image):
        latent = self.encoder(image)
        return self.decoder(latent), latent

    model = diffusers.AutoencoderTiny(
        encoder_block_out_channels=(32, 32),
        decoder_block_out_channels=(32, 32),
        num_encoder_blocks=(1, 1),
        num_decoder_blocks=(1, 1),
    )
    return exposed(model, forward)


def taesd_to_diffusers(state):
    return state.rename(
        {
            "taesd_encoder": "encoder.layers",
            r"taesd_decoder.(\d)": lambda m: f"decoder.layers.{int(m[1]) - 1}",
        }
    )


def prior():
    model = diffusers.PriorTransformer(
        num_attention_heads=3,
        attention_head_dim=16,
        num_layers=2,
        embedding_dim=20,
        num_embeddings=8,
        additional_embeddings=2,
        norm_in_type="layer",
        encoder_hid_proj_type=None,
        added_emb_type=None,
        embedding_proj_dim=24,
    )
    return exposed(model, lambda self, points, timestep, clip: call(self, points, timestep, clip)[0])


def prior_to_points(state):
    state.drop("clip_(mean|std)").change("positional", lambda w: w[0])
    return state.join([f"attn1.{name}" for name in TO_QKV], "c_qkv", head_major(3)).rename(
        MLP
        | {
            "positional_embedding": "pos_emb",
            "time_embedding": "time_embed",
            "embedding_proj": "clip_embed",
            "proj_in": "input_proj",
            "norm_in": "ln_pre",
            "norm_out": "ln_post",
            "proj_to_clip_embeddings": "output_proj",
            "transformer_blocks": "resblocks",
            "norm1": "ln_1",
            "norm3": "ln_2",
            "attn1.to_out.0": "c_proj",
            r"\.ff\.": ".mlp.",
        }
    )


def cogvideo():
    model = diffusers.CogVideoXTransformer3DModel(
        num_attention_heads=3,
        attention_head_dim=16,
        in_channels=4,
        out_channels=4,
        time_embed_dim=32,
        text_embed_dim=24,
        num_layers=2,
        sample_width=6,
        sample_height=6,
        sample_frames=5,
        max_text_seq_length=5,
        use_rotary_positional_embeddings=True,
        use_learned_positional_embeddings=True,
    )
    return exposed(model, lambda self, video, text, timestep: call(self, video, text, timestep)[0])


def cogvideo_to_sat(state):
    state.join(["norm1.linear", "norm2.linear"], "adaLN").change("adaLN", reordered(0, 2, 1, 3))
    return state.join(TO_QKV, "query_key_value").rename(
        MLP
        | {
            r"patch_embed\.|attn1\.": "",
            "time_embedding": "time_embed",
            "transformer_blocks": "layers",
            "norm1.norm": "input_layernorm",
            "norm2.norm": "post_attention_layernorm",
            "norm_q": "query_layernorm",
            "norm_k": "key_layernorm",
            "to_out.0": "dense",
            r"\.ff\.": ".mlp.",
            "norm_final": "final_layernorm",
            "norm_out.linear": "final_layer.adaLN",
            "norm_out.norm": "final_layer.norm_final",
            "proj_out": "final_layer.linear",
        }
    )


def score_to_edm(state):
    state.change(r"\.W$", lambda w: w.T[..., None, None])
    state.join(
        [f"attn.NIN_{index}" for index in range(3)], "qkv", lambda ws: torch.stack(ws, 1).flatten(0, 1)
    )
    return state.rename(
        {
            r"\.W$": ".weight",
            r"\.b$": ".bias",
            "attn.NIN_3": "proj",
            "attn.GroupNorm": "norm2",
            "GroupNorm_": "norm",
            "Conv_": "conv",
            "Dense_0": "affine",
            "NIN": "skip",
        }
    )


PAIRS = [
    # Only the sum of the biases that meet is seen.
    Pair("sd3-mmdit", sd3, models.Mmdit, sd3_inputs, sd3_to_mmdit, free="[ty]_embedder.2.bias"),
    Pair("wan-original", wan, models.Wan, wan_inputs, wan_to_original),
    Pair(
        "taesd-diffusers",
        models.Taesd,
        tiny_autoencoder,
        normal(3, 12, 12),
        taesd_to_diffusers,
        trained=False,
    ),
    Pair(
        "prior-points",
        prior,
        models.PointPrior,
        lambda: (torch.randn(2, 8, 20), steps(), torch.randn(2, 24)),
        prior_to_points,
    ),
    Pair(
        "cogvideo-sat",
        cogvideo,
        models.SatVideo,
        lambda: (torch.randn(2, 2, 4, 6, 6), torch.randn(2, 5, 24), steps()),
        cogvideo_to_sat,
    ),
    # Only the sum of the biases that meet is seen.
    Pair(
        "score-edm",
        lambda: models.SongUnet(models.ScoreBlock),
        lambda: models.SongUnet(models.EdmBlock),
        lambda: (torch.randn(2, 3, 8, 8), steps()),
        score_to_edm,
        free=r"(conv\d|affine|skip).bias",
    ),
]
