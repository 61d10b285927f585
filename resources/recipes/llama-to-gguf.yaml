tensorgraft: 1
name: llama-to-gguf
description: |
  A transformers Llama, Mistral, Mixtral, Qwen 2 or 3, Gemma 2 or 3 or Phi-3, to the names and metadata of llama.cpp.
  `convert MODEL/ -o m.gguf` runs it unasked, and adds the tokenizer.
let:
  # What transformers takes for a field that the config lacks.
  usual:
    max_position_embeddings: 32768
    rms_norm_eps: 1.0e-06
    rope_theta: 10000.0
    tie_word_embeddings: false
    num_key_value_heads: null
    head_dim: null
    sliding_window: null
    layer_types: null
  # For each model_type: its architecture, the types of rope that llama.cpp runs it with, what it takes unlike the
  # above, and the fields that llama.cpp computes with one value only, which is also the usual one.
  types:
    llama:
      architecture: llama
      ropes: &llama_ropes [default, linear, yarn, llama3, longrope]
      usual: {max_position_embeddings: 2048}
      fixed: {hidden_act: silu}
    mistral:
      architecture: llama
      ropes: *llama_ropes
      usual: {max_position_embeddings: 131072, num_key_value_heads: 8, sliding_window: 4096}
      fixed: {hidden_act: silu, layer_types: null}
    mixtral:
      architecture: llama
      ropes: *llama_ropes
      usual: {max_position_embeddings: 131072, num_key_value_heads: 8, rms_norm_eps: 1.0e-05, rope_theta: 1000000.0,
              num_experts: 8, num_experts_per_tok: 2}
      fixed: {hidden_act: silu}
    qwen2:
      architecture: qwen2
      ropes: &qwen_ropes [default, linear, yarn]
      usual: {num_key_value_heads: 32, sliding_window: 4096, max_window_layers: 28}
      fixed: {hidden_act: silu}
    qwen2_moe:
      architecture: qwen2moe
      ropes: *qwen_ropes
      usual: {num_key_value_heads: 16, sliding_window: 4096, num_experts: 60, num_experts_per_tok: 4,
              moe_intermediate_size: 1408, shared_expert_intermediate_size: 5632}
      fixed: {hidden_act: silu, decoder_sparse_step: 1, mlp_only_layers: [], norm_topk_prob: false}
    qwen3:
      architecture: qwen3
      ropes: *qwen_ropes
      usual: {num_key_value_heads: 32, head_dim: 128, sliding_window: 4096, max_window_layers: 28}
      fixed: {hidden_act: silu, attention_bias: false}
    qwen3_moe:
      architecture: qwen3moe
      ropes: *qwen_ropes
      usual: {num_key_value_heads: 4, sliding_window: 4096, num_experts: 128, num_experts_per_tok: 8,
              moe_intermediate_size: 768, norm_topk_prob: false}
      fixed: {hidden_act: silu, attention_bias: false, decoder_sparse_step: 1, mlp_only_layers: [], norm_topk_prob: true}
    gemma2:
      architecture: gemma2
      ropes: [default, linear]
      usual: {max_position_embeddings: 8192, num_attention_heads: 8, num_key_value_heads: 4, head_dim: 256,
              sliding_window: 4096, query_pre_attn_scalar: 256, tie_word_embeddings: true,
              attn_logit_softcapping: 50.0, final_logit_softcapping: 30.0}
      fixed: {hidden_activation: gelu_pytorch_tanh, attention_bias: false, use_bidirectional_attention: false}
    gemma3_text: &gemma3
      architecture: gemma3
      ropes: [default, linear]
      usual: {max_position_embeddings: 131072, num_attention_heads: 8, num_key_value_heads: 4, head_dim: 256,
              vocab_size: 262208, sliding_window: 4096, query_pre_attn_scalar: 256, tie_word_embeddings: true,
              rope_theta: 1000000.0, rope_local_base_freq: 10000.0, final_logit_softcapping: null}
      fixed: {hidden_activation: gelu_pytorch_tanh, attention_bias: false, use_bidirectional_attention: false,
              attn_logit_softcapping: null}
    gemma3: *gemma3
    phi3:
      architecture: phi3
      ropes: [default, longrope]
      usual: {max_position_embeddings: 4096, original_max_position_embeddings: 4096, rms_norm_eps: 1.0e-05}
      fixed: {hidden_act: silu}
  type: <types[config.model_type]>
  arch: <type.architecture>
  c: <merge(merge(usual, type.usual), config.get('text_config') or config)>
  fixed: "<merge({'is_causal': True, 'per_layer_config': None}, type.fixed)>"
  synonyms: {swish: silu, gelu_new: gelu_pytorch_tanh, gelu_fast: gelu_pytorch_tanh}
  refused: >-
    <[f'{name} is {str(c[name])}, not {str(one)}' for name, one in items(fixed)
    if name in c and (c[name] or one) and synonyms.get(str(c[name]), c[name]) != one]>

  is_gemma: <arch in ['gemma2', 'gemma3']>
  is_qwen: <startswith(arch, 'qwen')>
  width: <c.hidden_size>
  depth: <c.num_hidden_layers>
  heads: <c.num_attention_heads>
  kv_heads: <c.num_key_value_heads or heads>
  head_size: <c.head_dim or width // heads>
  inner: <c.intermediate_size>
  experts: <c.get('num_local_experts', c.num_experts) if 'num_experts' in type.usual else 0>
  expert_inner: <c.moe_intermediate_size if is_qwen else inner>

  # Rope. Before version 5, transformers wrote rope_scaling and rope_theta. Where a config has both forms,
  # rope_scaling replaces the newer, except that in Gemma 3 it adds to that of the layers with full attention.
  scaling: <c.get('rope_scaling') or {}>
  newer: <c.get('rope_parameters') or {}>
  ropes: >-
    <merge(newer, {'full_attention': merge(newer.full_attention or {}, scaling)})
    if arch == 'gemma3' and 'full_attention' in newer and 'full_attention' not in scaling else scaling or newer>
  rope: >-
    <local_rope if arch == 'gemma3' and 'full_attention' not in layer_types else
    merge({'rope_theta': c.rope_theta}, ropes.get('full_attention', ropes))>
  local_rope: "<merge({'rope_theta': c.rope_local_base_freq}, ropes.get('sliding_attention') or {})>"
  stated_type: <rope.get('rope_type', rope.get('type', 'default'))>
  rope_type: <'longrope' if arch == 'phi3' and stated_type in ['su', 'yarn'] else stated_type>
  turned: <int(head_size * rope.get('partial_rotary_factor', c.get('partial_rotary_factor') or 1))>
  trained_length: >-
    <c.get('original_max_position_embeddings') or rope.get('original_max_position_embeddings') or
    c.max_position_embeddings>
  stretch: <rope.get('factor') or c.max_position_embeddings / trained_length>
  # What llama3 divides each frequency by: 1 for short waves, the factor for long ones, and a blend between.
  blends: >-
    <[(trained_length / (6.283185307179586 * rope.rope_theta ** (2 * n / turned)) - rope.low_freq_factor) /
    (rope.high_freq_factor - rope.low_freq_factor) for n in range(turned // 2)]>
  divisors: <[1.0 if b >= 1 else stretch if b <= 0 else 1 / ((1 - b) / stretch + b) for b in blends]>
  frequencies: <[[n] for n in range(turned // 2)]>
  # llama.cpp multiplies by YaRN's usual gain itself, so its attn_factor is what comes on top of that.
  yarn_gain: <1 + 0.1 * log(max(stretch, 1))>
  gain: >-
    <rope.get('attention_factor') or
    (sqrt(1 + log(max(stretch, 1)) / log(trained_length)) if rope_type == 'longrope' else
    (1 + (yarn_gain - 1) * rope.mscale) / (1 + (yarn_gain - 1) * rope.mscale_all_dim)
    if rope.get('mscale') and rope.get('mscale_all_dim') else yarn_gain)>

  # llama.cpp has a sliding window only for a Gemma in which every nth layer sees all, and the others do not.
  # Any other model is the same without its window, as far as that goes.
  usual_period: <2 if arch == 'gemma2' else 6>
  patterns: "<[['sliding_attention' if (i + 1) % n else 'full_attention' for i in range(depth)] for n in range(1, depth + 2)]>"
  layer_types: >-
    <c.layer_types or patterns[min(2 if arch == 'gemma2' else c.get('sliding_window_pattern', 6), depth + 1) - 1]>
  alternates: <is_gemma and 'sliding_attention' in layer_types and 'full_attention' in layer_types>
  period: <patterns.index(layer_types) + 1>
  slides: >-
    <'sliding_attention' in layer_types if is_gemma else
    c.get('use_sliding_window') and ('sliding_attention' in c.layer_types if c.layer_types else
    experts or c.max_window_layers < depth) if is_qwen else config.model_type != 'llama'>
  window: <c.sliding_window if slides else None>
  context_length: <c.max_position_embeddings if alternates or not window else min(window, c.max_position_embeddings)>
  # llama.cpp tells Gemma's scale of the queries by the number of layers. Any other goes into the weights.
  query_gain: >-
    <sqrt((width // heads if depth == (46 if arch == 'gemma2' else 62) else head_size) / c.query_pre_attn_scalar)
    if is_gemma else 1>

  top: >-
    <([p for p in ['model.', 'language_model.model.', 'model.language_model.', '']
    if has_source(p + 'embed_tokens.weight') or has_source(p + 'norm.weight')] + ['model.'])[0]>
  head: <'language_model.lm_head' if top == 'language_model.model.' else 'lm_head'>
  # Of two tied tensors, either may be the one that is stored.
  is_head_alone: <c.tie_word_embeddings and has_source(head + '.weight') and not has_source(top + 'embed_tokens.weight')>
  embedding: <head + '.weight' if is_head_alone else top + 'embed_tokens.weight'>
  has_head: <has_source(head + '.weight') and not is_head_alone>
  moe: <'block_sparse_moe' if has_source(top + 'layers.0.block_sparse_moe.gate.weight') else 'mlp'>
  has_fused_experts: <has_source(top + 'layers.0.mlp.experts.gate_up_proj')>
  expert_part: "<{'w1': 'gate', 'w3': 'up', 'w2': 'down', 'gate_proj': 'gate', 'up_proj': 'up', 'down_proj': 'down'}>"
  norms:
    input_layernorm: attn_norm
    post_attention_layernorm: <'post_attention_norm' if is_gemma else 'ffn_norm'>
    pre_feedforward_layernorm: ffn_norm
    post_feedforward_layernorm: post_ffw_norm

  # The tensors of a layer, as transformers builds it: whether it has each, its name and its shape.
  q_size: <heads * head_size>
  kv_size: <kv_heads * head_size>
  is_fused: <arch == 'phi3'>
  is_dense: <not is_fused and not experts>
  has_o_bias: <config.model_type == 'llama' and c.get('attention_bias')>
  has_qkv_bias: <has_o_bias or arch == 'qwen2' or arch == 'qwen2moe' and c.get('qkv_bias', True)>
  has_mlp_bias: <config.model_type == 'llama' and c.get('mlp_bias')>
  has_qk_norm: <arch in ['qwen3', 'qwen3moe', 'gemma3']>
  shared: <c.shared_expert_intermediate_size if arch == 'qwen2moe' else 0>
  layer:
    - [true, input_layernorm.weight, [<width>]]
    - [true, post_attention_layernorm.weight, [<width>]]
    - [<is_gemma>, pre_feedforward_layernorm.weight, [<width>]]
    - [<is_gemma>, post_feedforward_layernorm.weight, [<width>]]
    - [<has_qk_norm>, self_attn.q_norm.weight, [<head_size>]]
    - [<has_qk_norm>, self_attn.k_norm.weight, [<head_size>]]
    - [<is_fused>, self_attn.qkv_proj.weight, [<q_size + 2 * kv_size>, <width>]]
    - [<not is_fused>, self_attn.q_proj.weight, [<q_size>, <width>]]
    - [<not is_fused>, self_attn.k_proj.weight, [<kv_size>, <width>]]
    - [<not is_fused>, self_attn.v_proj.weight, [<kv_size>, <width>]]
    - [true, self_attn.o_proj.weight, [<width>, <q_size>]]
    - [<has_qkv_bias>, self_attn.q_proj.bias, [<q_size>]]
    - [<has_qkv_bias>, self_attn.k_proj.bias, [<kv_size>]]
    - [<has_qkv_bias>, self_attn.v_proj.bias, [<kv_size>]]
    - [<has_o_bias>, self_attn.o_proj.bias, [<width>]]
    - [<is_fused>, mlp.gate_up_proj.weight, [<2 * inner>, <width>]]
    - [<is_dense>, mlp.gate_proj.weight, [<inner>, <width>]]
    - [<is_dense>, mlp.up_proj.weight, [<inner>, <width>]]
    - [<not experts>, mlp.down_proj.weight, [<width>, <inner>]]
    - [<has_mlp_bias>, mlp.gate_proj.bias, [<inner>]]
    - [<has_mlp_bias>, mlp.up_proj.bias, [<inner>]]
    - [<has_mlp_bias>, mlp.down_proj.bias, [<width>]]
    - [<experts>, <moe>.gate.weight, [<experts>, <width>]]
    - [<shared>, mlp.shared_expert_gate.weight, [1, <width>]]
    - [<shared>, mlp.shared_expert.gate_proj.weight, [<shared>, <width>]]
    - [<shared>, mlp.shared_expert.up_proj.weight, [<shared>, <width>]]
    - [<shared>, mlp.shared_expert.down_proj.weight, [<width>, <shared>]]
  # The first and last experts stand for all, since stacking compares the others with them and finds gaps.
  layer_experts: >-
    <[] if not experts else
    [['mlp.experts.gate_up_proj', [experts, 2 * expert_inner, width]], ['mlp.experts.down_proj', [experts, width, expert_inner]]]
    if has_fused_experts else
    [[f'{moe}.experts.{e}.{part}.weight', [width, expert_inner] if expert_part[part] == 'down' else [expert_inner, width]]
    for e in [0, experts - 1] for part in (['gate_proj', 'up_proj', 'down_proj'] if moe == 'mlp' else ['w1', 'w3', 'w2'])]>
  rows: <shape(embedding, 0) if has_source(embedding) else 0>
  table: <[c.get('vocab_size', rows), width]>
  shapes: >-
    <merge({f'{top}layers.{i}.{name}': size for i in range(depth)
    for name, size in [row[1:] for row in layer if row[0]] + layer_experts},
    {key: size for key, size in [[embedding, table], [top + 'norm.weight', [width]]] +
    ([[head + '.weight', table]] if has_head or not c.tie_word_embeddings else [])})>
  misfits: >-
    <[f'{key} is missing' if not has_source(key) else f'{key} has the shape {str(shape(key))}, not {str(size)}'
    for key, size in items(shapes) if not has_source(key) or shape(key) != size] +
    [f'{key} has no place' for form in ['<m>', '<m>.<n>', '<m>.shared_expert.<n>']
    for key in keys(top + 'layers.<i>.' + form + '.<p:weight|bias>') if key not in shapes] +
    ([f'it has more than {experts} experts'] if experts and has_source(f'{top}layers.<i>.{moe}.experts.{experts}.<k...>') else [])>

require:
  - that: config.model_type in types
    message: the config's model_type is none of those that this recipe knows
  - that: not refused or fail(join('; ', refused))
    message: llama.cpp would compute something else than the config says
  - that: rope_type in type.ropes or fail(f'its rope_type is {rope_type}, and not one of {join(", ", type.ropes)}')
    message: llama.cpp lacks this model's kind of rope scaling
  - that: turned == head_size or arch == 'phi3'
    message: llama.cpp ignores partial_rotary_factor in this architecture
  - that: >-
      rope_type != 'yarn' or stretch >= 1 and (rope.get('beta_fast') or 32) == 32 and
      (rope.get('beta_slow') or 1) == 1 and rope.get('truncate', True)
    message: llama.cpp's YaRN has beta_fast 32, beta_slow 1, truncate and a factor of at least 1
  - that: arch != 'gemma3' or local_rope.get('rope_type', 'default') == 'default'
    message: llama.cpp does not scale the rope of sliding_attention layers
  - that: q_size == width or arch not in ['qwen2', 'qwen2moe', 'phi3']
    message: llama.cpp needs head_dim to be hidden_size over num_attention_heads in this architecture
  - that: context_length == c.max_position_embeddings or context_length >= 256
    message: llama.cpp ignores sliding_window in such a model, and its shortest context, 256, is longer than the window
  - that: not alternates or window and layer_types in patterns
    message: llama.cpp needs a sliding_window, and layer_types in which every nth layer has full attention
  - that: arch != 'gemma2' or depth >= 2
    message: llama.cpp fails in this architecture where num_hidden_layers is 1
  - that: arch != 'gemma2' or c.attn_logit_softcapping and c.final_logit_softcapping
    message: llama.cpp always applies attn_logit_softcapping and final_logit_softcapping in this architecture
  - that: not misfits or fail(join('; ', misfits[:3]))
    message: the tensors are not those of the language model that the config describes
  - that: arch != 'gemma2' or not has_head
    message: llama.cpp always ties this architecture's output layer to the embedding, as tie_word_embeddings does

rules:
  - from: <embedding>
    when: arch == 'qwen2moe' and not has_head   # the one architecture that llama.cpp does not tie
    to: output.weight
    also: true
    optional: true
  - from: <embedding>
    to: token_embd.weight
  - from: <head>.weight
    to: output.weight
    optional: true
  # Gemma's norms multiply by one plus their weight.
  - from: <top>norm.weight
    to: output_norm.weight
    ops: &offset
      - cast: float32
      - add: 1
        when: is_gemma
  - from: <top>layers.<i>.<norm:input_layernorm|post_attention_layernorm|pre_feedforward_layernorm|post_feedforward_layernorm>.weight
    to: blk.<i>.<norms[norm]>.weight
    ops: *offset
  - from: <top>layers.<i>.self_attn.<x:q|k>_norm.weight
    to: blk.<i>.attn_<x>_norm.weight
    optional: true
    ops:
      - cast: float32
      - add: 1
        when: is_gemma
      - scale: <query_gain>
        when: x == 'q' and query_gain != 1
  - from: <top>layers.<i>.self_attn.q_proj.weight
    when: arch == 'gemma2' and query_gain != 1
    to: blk.<i>.attn_q.weight
    optional: true
    ops:
      - cast: float32
      - scale: <query_gain>
  - from: <top>layers.<i>.self_attn.<x:q|k>_proj.<p:weight|bias>
    when: arch == 'llama'
    to: blk.<i>.attn_<x>.<p>
    optional: true
    ops:
      - rotary: {heads: <heads if x == 'q' else kv_heads>, to: interleaved}
  - from: <top>layers.<i>.self_attn.<x:q|k|v|qkv>_proj.<p:weight|bias>
    to: blk.<i>.attn_<x>.<p>
  - from: <top>layers.<i>.self_attn.o_proj.<p:weight|bias>
    to: blk.<i>.attn_output.<p>
  - from: <top>layers.<i>.mlp.gate_up_proj.weight
    to: blk.<i>.ffn_up.weight
    optional: true
  - from: <top>layers.<i>.mlp.<x:gate|up|down>_proj.<p:weight|bias>
    to: blk.<i>.ffn_<x>.<p>
    optional: true

  - from: <top>layers.<i>.<moe>.gate.weight
    to: blk.<i>.ffn_gate_inp.weight
    optional: true
  - from: <top>layers.<i>.<moe>.experts.<e:int>.<x:w1|w2|w3|gate_proj|up_proj|down_proj>.weight
    to: blk.<i>.ffn_<expert_part[x]>_exps.weight
    optional: true
    ops:
      - stack: {dim: 0, over: e}
  - from: <top>layers.<i>.mlp.experts.gate_up_proj
    to: [blk.<i>.ffn_gate_exps.weight, blk.<i>.ffn_up_exps.weight]
    optional: true
    ops:
      - split: {dim: 1}
  - from: <top>layers.<i>.mlp.experts.down_proj
    to: blk.<i>.ffn_down_exps.weight
    optional: true
  - from: <top>layers.<i>.mlp.shared_expert.<x:gate|up|down>_proj.weight
    to: blk.<i>.ffn_<x>_shexp.weight
    optional: true
  - from: <top>layers.<i>.mlp.shared_expert_gate.weight
    to: blk.<i>.ffn_gate_inp_shexp.weight
    optional: true

  - init: rope_freqs.weight
    when: rope_type == 'llama3'
    shape: [<turned // 2>]
    optional: true
    ops:
      - fill: 0
      - set: {at: <frequencies>, value: <divisors>}
  - init: rope_factors_short.weight
    when: rope_type == 'longrope'
    shape: [<turned // 2>]
    optional: true
    ops:
      - fill: 0
      - set: {at: <frequencies>, value: <rope.short_factor>}
  - init: rope_factors_long.weight
    when: rope_type == 'longrope'
    shape: [<turned // 2>]
    optional: true
    ops:
      - fill: 0
      - set: {at: <frequencies>, value: <rope.long_factor>}

  - drop: <k...>.inv_freq   # computed, not learned
    optional: true
  - drop: [<m:vision_tower|multi_modal_projector>.<k...>, model.<m:vision_tower|multi_modal_projector>.<k...>]
    optional: true
    doubt: the file would hold the language model alone, without vision_tower and multi_modal_projector
unmatched: error

output:
  metadata:   # None leaves an entry out
    general.architecture: <arch>
    general.type: model
    "{arch}.vocab_size": <rows>
    "{arch}.context_length": <context_length>
    "{arch}.embedding_length": <width>
    "{arch}.block_count": <depth>
    "{arch}.feed_forward_length": <inner>
    "{arch}.attention.head_count": <heads>
    "{arch}.attention.head_count_kv": <kv_heads>
    "{arch}.attention.key_length": <head_size>
    "{arch}.attention.value_length": <head_size>
    "{arch}.attention.layer_norm_rms_epsilon": <c.rms_norm_eps>
    # Zero is no window, and tells a Mistral from a Llama on the way back.
    "{arch}.attention.sliding_window": >-
      <window if alternates else context_length if arch == 'gemma2' else None if is_gemma else
      window or (0 if config.model_type in ['mistral', 'phi3'] else None)>
    "{arch}.attention.sliding_window_pattern": <period if alternates and period != usual_period else None>
    "{arch}.attn_logit_softcapping": <c.attn_logit_softcapping if arch == 'gemma2' else None>
    "{arch}.final_logit_softcapping": <c.final_logit_softcapping if is_gemma else None>
    "{arch}.expert_count": <experts or None>
    "{arch}.expert_used_count": <c.num_experts_per_tok if experts else None>
    "{arch}.expert_feed_forward_length": <expert_inner if experts and is_qwen else None>
    "{arch}.expert_shared_feed_forward_length": <shared or None>
    "{arch}.rope.dimension_count": <turned>
    "{arch}.rope.freq_base": <rope.rope_theta>
    "{arch}.rope.freq_base_swa": <local_rope.rope_theta if arch == 'gemma3' else None>
    "{arch}.rope.scaling.type": <rope_type if rope_type in ['linear', 'yarn', 'longrope'] and arch != 'phi3' else None>
    "{arch}.rope.scaling.factor": <stretch if rope_type in ['linear', 'yarn'] else None>
    "{arch}.rope.scaling.original_context_length": <trained_length if rope_type in ['yarn', 'longrope'] else None>
    "{arch}.rope.scaling.attn_factor": >-
      <gain if rope_type == 'longrope' else gain / yarn_gain if rope_type == 'yarn' and gain != yarn_gain else None>
