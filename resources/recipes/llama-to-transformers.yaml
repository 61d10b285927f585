tensorgraft: 1
name: llama-to-transformers
description: |
  Meta's Llama layout (consolidated.00.pth beside its params.json), to a LlamaForCausalLM.
  Queries and keys go from interleaved rotary order to halves.
params:
  heads: <config.get('n_heads')>
  rope_theta: <config.get('rope_theta', 10000.0)>
  norm_eps: <config.get('norm_eps', 1e-05)>
  context_length:     # for config.json; needed for a folder when there is no target
  rope_factor:        # likewise, when params.json has use_scaled_rope
let:
  width: <shape('norm.weight', 0)>
  head_size: <shape('layers.0.attention.wq.weight', 0) // heads>
  kv_heads: <shape('layers.0.attention.wk.weight', 0) // head_size>
  scaled_rope:
    rope_type: llama3
    factor: <float(rope_factor)>
    low_freq_factor: 1.0
    high_freq_factor: 4.0
    original_max_position_embeddings: 8192
  llama_config:
    model_type: llama
    architectures: [LlamaForCausalLM]
    vocab_size: <shape('tok_embeddings.weight', 0)>
    hidden_size: <width>
    intermediate_size: <shape('layers.0.feed_forward.w1.weight', 0)>
    num_hidden_layers: <count('layers.<i>.attention.wq.weight')>
    num_attention_heads: <heads>
    num_key_value_heads: <kv_heads>
    hidden_act: silu
    rms_norm_eps: <norm_eps>
    rope_theta: <rope_theta>
    rope_scaling: <scaled_rope if config.get('use_scaled_rope') else None>
    max_position_embeddings: <context_length>
    tie_word_embeddings: <not has_source('output.weight')>
require:
  - that: shape('layers.0.attention.wq.weight') == [width, width]
    message: this is not a whole Llama checkpoint; join tensor-parallel shards first
rules:
  - from: tok_embeddings.weight
    to: model.embed_tokens.weight
  - from: layers.<i>.attention_norm.weight
    to: model.layers.<i>.input_layernorm.weight
  - from: layers.<i>.attention.w<x:q|k>.weight
    to: model.layers.<i>.self_attn.<x>_proj.weight
    ops:
      - rotary: {heads: <heads if x == 'q' else kv_heads>, to: halves}
  - from: layers.<i>.attention.w<x:v|o>.weight
    to: model.layers.<i>.self_attn.<x>_proj.weight
  - from: layers.<i>.ffn_norm.weight
    to: model.layers.<i>.post_attention_layernorm.weight
  - from: layers.<i>.feed_forward.w1.weight
    to: model.layers.<i>.mlp.gate_proj.weight
  - from: layers.<i>.feed_forward.w2.weight
    to: model.layers.<i>.mlp.down_proj.weight
  - from: layers.<i>.feed_forward.w3.weight
    to: model.layers.<i>.mlp.up_proj.weight
  - from: norm.weight
    to: model.norm.weight
  - from: output.weight
    to: lm_head.weight
    optional: true
  - drop: [rope.freqs, layers.<i>.attention.inner_attention.rope.freqs]   # computed, not learned
    optional: true
unmatched: error
output:
  files:
    config.json: <None if has_target('<k...>') else llama_config>   # a target's own is carried over
