tensorgraft: 1
name: gpt2-to-gguf
description: |
  A transformers GPT-2, to the names and metadata of llama.cpp, whose matrices are transposed.
  `convert MODEL/ -o m.gguf` runs it unasked, and adds the tokenizer.
let:
  width: <config.get('n_embd', 768)>
  depth: <config.get('n_layer', 12)>
  inner: <config.get('n_inner') or 4 * width>
  positions: <config.get('n_positions', 1024)>
  table: <[config.get('vocab_size', 50257), width]>
  # The fields that llama.cpp computes in one way only, each with the values that mean it.
  fixed:
    activation_function: [gelu_new, gelu_pytorch_tanh, gelu_fast]
    scale_attn_weights: [true]
    scale_attn_by_inverse_layer_idx: [false]
    add_cross_attention: [false]
    is_causal: [true]
  refused: >-
    <[f'{name} is {str(config[name])}, not {str(values[0])}' for name, values in items(fixed)
    if config.get(name, values[0]) not in values]>

  top: <'' if has_source('wpe.weight') else 'transformer.'>
  # Of two tied tensors, either may be the one that is stored.
  is_tied: <config.get('tie_word_embeddings', True)>
  is_head_alone: <is_tied and has_source('lm_head.weight') and not has_source(top + 'wte.weight')>
  embedding: <'lm_head.weight' if is_head_alone else top + 'wte.weight'>
  has_head: <has_source('lm_head.weight') and not is_head_alone or not is_tied>
  # The modules of a layer: the name in GGUF, and the weight's shape.
  modules:
    ln_1: [attn_norm, [<width>]]
    attn.c_attn: [attn_qkv, [<width>, <3 * width>]]
    attn.c_proj: [attn_output, [<width>, <width>]]
    ln_2: [ffn_norm, [<width>]]
    mlp.c_fc: [ffn_up, [<width>, <inner>]]
    mlp.c_proj: [ffn_down, [<inner>, <width>]]
  shapes: >-
    <{key: size for key, size in [[f'{top}h.{i}.{module}.{p}', row[1] if p == 'weight' else row[1][-1:]]
    for i in range(depth) for module, row in items(modules) for p in ['weight', 'bias']] +
    [[embedding, table], [top + 'wpe.weight', [positions, width]], [top + 'ln_f.weight', [width]],
    [top + 'ln_f.bias', [width]]] + ([['lm_head.weight', table]] if has_head else [])}>
  misfits: >-
    <[f'{key} is missing' if not has_source(key) else f'{key} has the shape {str(shape(key))}, not {str(size)}'
    for key, size in items(shapes) if not has_source(key) or shape(key) != size] +
    [f'{key} has no place' for key in keys('<k...>')
    if key not in shapes and not endswith(key, '.attn.bias') and not endswith(key, '.masked_bias')]>
require:
  - that: config.model_type == 'gpt2'
    message: the config's model_type is not gpt2
  - that: not refused or fail(join('; ', refused))
    message: llama.cpp would compute something else than the config says
  - that: not misfits or fail(join('; ', misfits[:3]))
    message: the tensors are not those of the language model that the config describes
rules:
  - drop: <top>h.<i>.attn.<mask:bias|masked_bias>
    optional: true
  - from: <embedding>
    to: token_embd.weight
  - from: <top>wpe.weight
    to: position_embd.weight
  - from: <top>h.<i>.<module...>.<p:weight|bias>
    to: blk.<i>.<modules[module][0]>.<p>
    ops:
      - permute: [1, 0]
        when: rank(source) == 2
  - from: <top>ln_f.<p:weight|bias>
    to: output_norm.<p>
  - from: lm_head.weight
    to: output.weight
    optional: true
unmatched: error
output:
  metadata:
    general.architecture: gpt2
    general.type: model
    gpt2.vocab_size: <table[0]>
    gpt2.context_length: <positions>
    gpt2.embedding_length: <width>
    gpt2.block_count: <depth>
    gpt2.feed_forward_length: <inner>
    gpt2.attention.head_count: <config.get('n_head', 12)>
    gpt2.attention.layer_norm_epsilon: <config.get('layer_norm_epsilon', 1e-05)>
