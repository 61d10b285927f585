tensorgraft: 1
name: gguf-to-llama
description: |
  A GGUF Llama, Mistral, Mixtral, Qwen 2 or 3, Gemma 2 or 3 or Phi-3, to a transformers model with its config.
  `convert m.gguf -o out/` runs it unasked, sets the params from the tensors of those names, and adds the tokenizer.
params:
  rope_freqs:
  rope_factors_short:
  rope_factors_long:
let:
  arch: <metadata('general.architecture')>
  at: <arch>.
  is_gemma: <arch in ['gemma2', 'gemma3']>
  is_qwen: <startswith(arch, 'qwen')>
  width: <metadata(at + 'embedding_length')>
  depth: <metadata(at + 'block_count')>
  inner: <metadata(at + 'feed_forward_length')>
  heads: <metadata(at + 'attention.head_count')>
  kv_heads: <metadata(at + 'attention.head_count_kv', heads)>
  head_size: <metadata(at + 'attention.key_length', width // heads)>
  context_length: <metadata(at + 'context_length')>
  window: <metadata(at + 'attention.sliding_window', 4096 if arch == 'gemma2' else None)>
  period: <metadata(at + 'attention.sliding_window_pattern', 2 if arch == 'gemma2' else 6)>
  experts: <metadata(at + 'expert_count', 0)>
  expert_inner: <shape('blk.0.ffn_down_exps.weight', 2) if has_source('blk.0.ffn_down_exps.weight') else inner>
  shared: <shape('blk.0.ffn_down_shexp.weight', 1) if arch == 'qwen2moe' else 0>
  rows: <shape('token_embd.weight', 0)>
  ids: >-
    <{role: metadata(f'tokenizer.ggml.{role}_token_id') for role in ['bos', 'eos', 'padding']
    if 0 <= metadata(f'tokenizer.ggml.{role}_token_id', -1) < rows}>
  has_qkv_bias: <arch == 'qwen2' or arch in ['llama', 'qwen2moe'] and has_source('blk.0.attn_q.bias')>
  has_o_bias: <arch == 'llama' and has_qkv_bias>
  has_mlp_bias: <arch == 'llama' and has_source('blk.0.ffn_up.bias')>
  model_type: >-
    <{'qwen2moe': 'qwen2_moe', 'qwen3moe': 'qwen3_moe', 'gemma3': 'gemma3_text'}.get(arch, arch) if arch != 'llama' else
    'mixtral' if experts else 'llama' if window == None or has_o_bias or has_mlp_bias else 'mistral'>
  classes: {llama: Llama, mistral: Mistral, mixtral: Mixtral, qwen2: Qwen2, qwen2_moe: Qwen2Moe, qwen3: Qwen3,
            qwen3_moe: Qwen3Moe, gemma2: Gemma2, gemma3_text: Gemma3, phi3: Phi3}

  theta: <float(metadata(at + 'rope.freq_base', 10000))>
  turned: <metadata(at + 'rope.dimension_count', head_size)>
  scaling: <metadata(at + 'rope.scaling.type', 'linear')>
  stretch: >-
    <1.0 if scaling == 'none' else
    float(metadata(at + 'rope.scaling.factor', metadata(at + 'rope.scale_linear', 0)) or 1)>
  trained_length: <metadata(at + 'rope.scaling.original_context_length', context_length)>
  gain: <float(metadata(at + 'rope.scaling.attn_factor', 1))>
  has_divisors: <has_source('rope_freqs.weight')>
  has_factors: <has_source('rope_factors_long.weight')>
  # The file has only what each frequency is divided by. Where that is not Llama 3's, longrope can say the same.
  blends: <[(8192 / (6.283185307179586 * theta ** (2 * n / turned)) - 1) / 3 for n in range(turned // 2)]>
  is_llama3: >-
    <gain == 1 and 8192 < context_length and all(abs(found * ((1 - b) / max(rope_freqs) + b) - 1) < 1e-04
    for found, b in zip(rope_freqs, [min(max(b, 0), 1) for b in blends]))>
  factors: >-
    <{'short_factor': rope_freqs if has_divisors else rope_factors_short,
    'long_factor': rope_freqs if has_divisors else rope_factors_long}>
  # For a Phi-3, transformers 4 takes no field but the type and the factors.
  usual_gain: <sqrt(1 + log(max(context_length / trained_length, 1)) / log(max(trained_length, 2)))>
  longrope: >-
    <{'type': 'longrope'} if arch == 'phi3' and abs(gain - usual_gain) < 1e-06 else
    {'rope_type': 'longrope', 'factor': context_length / trained_length, 'attention_factor': gain,
    'original_max_position_embeddings': trained_length}>
  rope_scaling: >-
    <{'rope_type': 'llama3', 'factor': max(rope_freqs), 'low_freq_factor': 1.0, 'high_freq_factor': 4.0,
    'original_max_position_embeddings': 8192} if has_divisors and is_llama3 else
    merge(longrope, factors) if has_divisors or has_factors else
    merge({'rope_type': 'yarn', 'factor': stretch, 'original_max_position_embeddings': trained_length},
    {} if gain == 1 else {'attention_factor': gain * (1 + 0.1 * log(stretch))}) if scaling == 'yarn' else
    {'rope_type': 'linear', 'factor': stretch} if stretch != 1 else None>

  # The config: whether it has each field, the name and the value.
  fields:
    - [true, architectures, ["<classes[model_type]>ForCausalLM"]]
    - [true, model_type, <model_type>]
    - [true, dtype, "<dtype('blk.0.attn_output.weight')>"]
    - [true, vocab_size, <rows>]
    - [true, hidden_size, <width>]
    - [true, intermediate_size, <inner>]
    - [true, num_hidden_layers, <depth>]
    - [true, num_attention_heads, <heads>]
    - [true, num_key_value_heads, <kv_heads>]
    - [true, head_dim, <head_size>]
    - [<not is_gemma>, hidden_act, silu]
    - [<is_gemma>, hidden_activation, gelu_pytorch_tanh]
    - [true, rms_norm_eps, "<metadata(at + 'attention.layer_norm_rms_epsilon')>"]
    - [true, max_position_embeddings, <context_length>]
    - [true, rope_theta, <theta>]
    - [true, rope_scaling, <rope_scaling>]
    - [<arch == 'phi3'>, original_max_position_embeddings, <trained_length>]
    - [<arch == 'phi3'>, partial_rotary_factor, <turned / head_size>]
    - [<arch == 'gemma3'>, rope_local_base_freq, "<float(metadata(at + 'rope.freq_base_swa', 10000))>"]
    - [true, tie_word_embeddings, "<not has_source('output.weight')>"]
    - [<model_type == 'llama'>, attention_bias, <has_o_bias>]
    - [<model_type == 'llama'>, mlp_bias, <has_mlp_bias>]
    - [<arch == 'qwen2moe'>, qkv_bias, <has_qkv_bias>]
    - [<model_type != 'llama'>, sliding_window, <window or (context_length if is_gemma else None)>]
    - [<is_qwen>, use_sliding_window, false]
    - - <is_gemma>
      - layer_types
      - <['sliding_attention' if is_gemma and window and (not period or (i + 1) % period) else 'full_attention' for i in range(depth)]>
    - [<is_gemma>, query_pre_attn_scalar, <width // heads if depth == (46 if arch == 'gemma2' else 62) else head_size>]
    - [<arch == 'gemma2'>, attn_logit_softcapping, "<float(metadata(at + 'attn_logit_softcapping', 50))>"]
    - [<is_gemma>, final_logit_softcapping, "<float(metadata(at + 'final_logit_softcapping', 30 if arch == 'gemma2' else 0)) or None>"]
    - [<experts>, <'num_experts' if is_qwen else 'num_local_experts'>, <experts>]
    - [<experts>, num_experts_per_tok, "<metadata(at + 'expert_used_count', 0)>"]
    - [<experts and is_qwen>, moe_intermediate_size, <expert_inner>]
    - [<experts and is_qwen>, norm_topk_prob, <arch == 'qwen3moe'>]
    - [<shared>, shared_expert_intermediate_size, <shared>]
    - [true, bos_token_id, "<ids.get('bos')>"]
    - [true, eos_token_id, "<ids.get('eos')>"]
    - [true, pad_token_id, "<ids.get('padding')>"]

  # The tensors of a block: whether it has each, its name and its shape.
  q_size: <heads * head_size>
  kv_size: <kv_heads * head_size>
  is_fused: <arch == 'phi3'>
  has_qk_norm: <arch in ['qwen3', 'qwen3moe', 'gemma3']>
  block:
    - [true, attn_norm.weight, [<width>]]
    - [true, ffn_norm.weight, [<width>]]
    - [<is_gemma>, post_attention_norm.weight, [<width>]]
    - [<is_gemma>, post_ffw_norm.weight, [<width>]]
    - [<has_qk_norm>, attn_q_norm.weight, [<head_size>]]
    - [<has_qk_norm>, attn_k_norm.weight, [<head_size>]]
    - [<is_fused>, attn_qkv.weight, [<q_size + 2 * kv_size>, <width>]]
    - [<not is_fused>, attn_q.weight, [<q_size>, <width>]]
    - [<not is_fused>, attn_k.weight, [<kv_size>, <width>]]
    - [<not is_fused>, attn_v.weight, [<kv_size>, <width>]]
    - [true, attn_output.weight, [<width>, <q_size>]]
    - [<has_qkv_bias>, attn_q.bias, [<q_size>]]
    - [<has_qkv_bias>, attn_k.bias, [<kv_size>]]
    - [<has_qkv_bias>, attn_v.bias, [<kv_size>]]
    - [<has_o_bias>, attn_output.bias, [<width>]]
    - [<not experts and not is_fused>, ffn_gate.weight, [<inner>, <width>]]
    - [<not experts>, ffn_up.weight, [<2 * inner if is_fused else inner>, <width>]]
    - [<not experts>, ffn_down.weight, [<width>, <inner>]]
    - [<has_mlp_bias>, ffn_gate.bias, [<inner>]]
    - [<has_mlp_bias>, ffn_up.bias, [<inner>]]
    - [<has_mlp_bias>, ffn_down.bias, [<width>]]
    - [<experts>, ffn_gate_inp.weight, [<experts>, <width>]]
    - [<experts>, ffn_gate_exps.weight, [<experts>, <expert_inner>, <width>]]
    - [<experts>, ffn_up_exps.weight, [<experts>, <expert_inner>, <width>]]
    - [<experts>, ffn_down_exps.weight, [<experts>, <width>, <expert_inner if is_qwen else inner>]]
    - [<shared>, ffn_gate_inp_shexp.weight, [<width>]]
    - [<shared>, ffn_gate_shexp.weight, [<shared>, <width>]]
    - [<shared>, ffn_up_shexp.weight, [<shared>, <width>]]
    - [<shared>, ffn_down_shexp.weight, [<width>, <shared>]]
  rest:
    - [true, token_embd.weight, [<rows>, <width>]]
    - [true, output_norm.weight, [<width>]]
    - ["<has_source('output.weight') and arch != 'gemma2'>", output.weight, [<rows>, <width>]]
    - [<has_divisors and arch == 'llama'>, rope_freqs.weight, [<turned // 2>]]
    - ["<has_factors and arch in ['llama', 'phi3']>", rope_factors_long.weight, [<turned // 2>]]
    - ["<has_factors and arch in ['llama', 'phi3']>", rope_factors_short.weight, [<turned // 2>]]
  shapes: >-
    <merge({f'blk.{i}.{name}': size for i in range(depth) for has, name, size in block if has},
    {name: size for has, name, size in rest if has})>
  misfits: >-
    <[f'{key} is missing' if not has_source(key) else f'{key} has the shape {str(shape(key))}, not {str(size)}'
    for key, size in items(shapes) if not has_source(key) or shape(key) not in [size, [1] + size]] +
    [f'{key} has no place' for key in keys('<k...>') if key not in shapes]>

  moe: <'mlp' if is_qwen else 'block_sparse_moe'>
  expert_part: "<{'gate': 'gate_proj', 'up': 'up_proj', 'down': 'down_proj'} if is_qwen else {'gate': 'w1', 'up': 'w3', 'down': 'w2'}>"
  norms:
    attn_norm: input_layernorm
    ffn_norm: <'pre_feedforward_layernorm' if is_gemma else 'post_attention_layernorm'>
    post_attention_norm: post_attention_layernorm
    post_ffw_norm: post_feedforward_layernorm

require:
  - that: model_type in classes
    message: the file's general.architecture is none of those that this recipe knows
  - that: not any(is_list(size) for size in [inner, heads, kv_heads, period])
    message: transformers has one feed_forward_length, head_count and sliding_window_pattern for all blocks
  - that: not misfits or fail(join('; ', misfits[:3]))
    message: the tensors are not those of a transformers model with the file's metadata
  - that: model_type != 'mixtral' or not has_o_bias
    message: transformers' Mixtral has no biases
  - that: turned == head_size or arch == 'phi3'
    message: transformers turns whole heads in this architecture, and rope.dimension_count is less
  - that: >-
      scaling in ['none', 'linear', 'yarn', 'longrope'] and
      (stretch == 1 if has_divisors or has_factors or arch == 'phi3' else
      not is_gemma if scaling == 'yarn' else gain == 1) and not metadata(at + 'rope.scaling.yarn_log_multiplier', 0)
    message: transformers has no rope like that of the file's rope.scaling entries
  - that: arch != 'gemma2' or metadata(at + 'rope.freq_base_swa', theta) == theta
    message: transformers has no rope.freq_base_swa in this architecture
  - that: metadata(at + 'attention.causal', True) and metadata(at + 'expert_weights_scale', 1) in [0, 1]
    message: transformers has no field for the file's attention.causal or expert_weights_scale

rules:
  - from: token_embd.weight
    to: model.embed_tokens.weight
  - from: output.weight
    to: lm_head.weight
    optional: true
  # Gemma's norms multiply by one plus their weight.
  - from: output_norm.weight
    to: model.norm.weight
    ops: &offset
      - add: -1
        when: is_gemma
  - from: blk.<i>.<norm:attn_norm|ffn_norm|post_attention_norm|post_ffw_norm>.weight
    to: model.layers.<i>.<norms[norm]>.weight
    ops: *offset
  - from: blk.<i>.attn_<x:q|k>_norm.weight
    to: model.layers.<i>.self_attn.<x>_norm.weight
    optional: true
    ops: *offset
  - from: blk.<i>.attn_<x:q|k>.<p>
    when: arch == 'llama'
    to: model.layers.<i>.self_attn.<x>_proj.<p>
    optional: true
    ops:
      - rotary: {heads: <heads if x == 'q' else kv_heads>, to: halves}
  - from: blk.<i>.attn_<x:q|k|v|qkv>.<p>
    to: model.layers.<i>.self_attn.<x>_proj.<p>
  - from: blk.<i>.attn_output.<p>
    to: model.layers.<i>.self_attn.o_proj.<p>
  - from: blk.<i>.ffn_<x:gate|up|down>.<p>
    to: model.layers.<i>.mlp.<'gate_up' if is_fused and x == 'up' else x>_proj.<p>
    optional: true

  - from: blk.<i>.ffn_gate_inp.weight
    to: model.layers.<i>.<moe>.gate.weight
    optional: true
  - from: blk.<i>.ffn_<x:gate|up|down>_exps.weight
    to: model.layers.<i>.<moe>.experts.<e>.<expert_part[x]>.weight
    optional: true
    ops:
      - unstack: {dim: 0, over: e}
  - from: blk.<i>.ffn_<x:gate|up|down>_shexp.weight
    to: model.layers.<i>.mlp.shared_expert.<x>_proj.weight
    optional: true
  - from: blk.<i>.ffn_gate_inp_shexp.weight
    to: model.layers.<i>.mlp.shared_expert_gate.weight
    optional: true
    ops:
      - reshape: [1, -1]

  - drop: rope_<x:freqs|factors_short|factors_long>.weight   # they go into the config
    optional: true
unmatched: error

output:
  files:
    config.json: "<{name: value for has, name, value in fields if has}>"
