tensorgraft: 1
name: llama-to-transformers
former_hashes: [c145b2f21c4ecf3a]
description: |
  Meta's Llama layout (consolidated.00.pth beside its params.json), to a LlamaForCausalLM.
  Queries and keys go from interleaved rotary order to halves. In reverse, the model's config.json is enough.
params:               # each default is from params.json, or from a config.json that stands in its place
  heads: <config.get('n_heads', config.get('num_attention_heads'))>
  rope_theta: <config.get('rope_theta', rope.get('rope_theta', 10000.0))>
  norm_eps: <config.get('norm_eps', config.get('rms_norm_eps', 1e-05))>
  context_length: <config.get('max_position_embeddings')>   # needed for a folder when there is no target
  rope_factor:                                              # likewise, when params.json has use_scaled_rope
  eos_token_id: <config.get('eos_token_id')>   # one or a list; left out, the vocabulary's size tells them
  bos_token_id: <config.get('bos_token_id')>
let:
  width: <shape('norm.weight', 0)>
  depth: <count('layers.<i>.attention.wq.weight')>
  vocabulary: <shape('tok_embeddings.weight', 0)>
  head_size: <shape('layers.0.attention.wq.weight', 0) // heads>
  kv_heads: >-
    <config.get('num_key_value_heads') or heads if reversing() and 'num_attention_heads' in config else
    shape('layers.0.attention.wk.weight', 0) // head_size>
  # Llama 1 and 2; Code Llama, but for the largest, whose instruct model ends its turns in another way;
  # and Llama 3. Nothing tells an instruct model from a base model, so all the end tokens are listed:
  # of text, of a message (from 3.1, which is the first to scale its rope), and of a turn.
  known_ids: >-
    <{'bos': 1, 'eos': 2} if vocabulary == 32000 or vocabulary == 32016 and depth != 80 else
    {'bos': 128000, 'eos': [128001, 128008, 128009] if config.get('use_scaled_rope') else [128001, 128009]}
    if vocabulary == 128256 else {}>
  bos: <bos_token_id if given('bos_token_id') else known_ids.get('bos')>
  eos: >-
    <eos_token_id if given('eos_token_id') else known_ids.eos if known_ids else
    fail(f'the end token of this vocabulary of {vocabulary} is not known; give those of its tokenizer with
    --set eos_token_id=… and --set bos_token_id=…')>
  token_ids: >-
    <{'bos_token_id': bos, 'eos_token_id': eos} if all(n == int(n) and 0 <= n < vocabulary
    for n in (eos if is_list(eos) else [eos]) + ([] if bos == None else [bos])) else
    fail(f'eos_token_id and bos_token_id must be whole numbers below {vocabulary}')>
  restores_head: >-
    <reversing() and config.get('tie_word_embeddings', True) and
    has_target('model.embed_tokens.weight') and not has_target('lm_head.weight')>
  rope: <config.get('rope_parameters') or config.get('rope_scaling') or {}>
  scaled_rope:
    rope_type: llama3
    factor: <float(rope_factor)>
    low_freq_factor: 1.0
    high_freq_factor: 4.0
    original_max_position_embeddings: 8192
  llama_config:
    model_type: llama
    architectures: [LlamaForCausalLM]
    vocab_size: <vocabulary>
    hidden_size: <width>
    intermediate_size: <shape('layers.0.feed_forward.w1.weight', 0)>
    num_hidden_layers: <depth>
    num_attention_heads: <heads>
    num_key_value_heads: <kv_heads>
    hidden_act: silu
    rms_norm_eps: <norm_eps>
    rope_theta: <rope_theta>
    rope_scaling: >-
      <scaled_rope if config.get('use_scaled_rope') else
      merge(rope, {'rope_theta': rope_theta}) if rope else None>
    max_position_embeddings: <context_length>
    tie_word_embeddings: <not has_source('output.weight')>
require:
  - that: shape('layers.0.attention.wq.weight') == [width, width]
    message: this is not a whole Llama checkpoint; join tensor-parallel shards first
  - that: not reversing() or config.get('model_type', 'llama') in ['llama', 'mistral']
    message: the config's model_type is not llama, and Meta's code would compute something else with these weights
  - that: not reversing() or shape('layers.0.attention.wk.weight', 0) == kv_heads * head_size
    message: the keys' projection does not have the config's num_key_value_heads
rules:
  # Meta's model has an output layer even where transformers ties it to the embedding.
  # Undone, a rule that writes one key twice gives that tensor to both of its sources.
  - from: [tok_embeddings.weight, output.weight]
    when: restores_head
    to: [model.embed_tokens.weight, model.embed_tokens.weight]
    optional: true
  - from: tok_embeddings.weight
    when: not (restores_head and has_source('output.weight'))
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
  files:   # a target's own are carried over
    config.json: <None if has_target('<k...>') else merge(llama_config, token_ids)>
    generation_config.json: <None if has_target('<k...>') else token_ids>
