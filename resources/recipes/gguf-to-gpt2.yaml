tensorgraft: 1
name: gguf-to-gpt2
description: |
  A GGUF GPT-2, to a transformers model with its config.
  `convert m.gguf -o out/` runs it unasked, and adds the tokenizer.
let:
  width: <metadata('gpt2.embedding_length')>
  depth: <metadata('gpt2.block_count')>
  inner: <metadata('gpt2.feed_forward_length')>
  positions: <metadata('gpt2.context_length')>
  table: <[shape('token_embd.weight', 0), width]>
  has_head: <has_source('output.weight')>
  # The modules of a block: the name in transformers, and the weight's shape.
  modules:
    attn_norm: [ln_1, [<width>]]
    attn_qkv: [attn.c_attn, [<3 * width>, <width>]]
    attn_output: [attn.c_proj, [<width>, <width>]]
    ffn_norm: [ln_2, [<width>]]
    ffn_up: [mlp.c_fc, [<inner>, <width>]]
    ffn_down: [mlp.c_proj, [<width>, <inner>]]
  shapes: >-
    <{key: size for key, size in [[f'blk.{i}.{module}.{p}', row[1] if p == 'weight' else row[1][:1]]
    for i in range(depth) for module, row in items(modules) for p in ['weight', 'bias']] +
    [['token_embd.weight', table], ['position_embd.weight', [positions, width]], ['output_norm.weight', [width]],
    ['output_norm.bias', [width]]] + ([['output.weight', table]] if has_head else [])}>
  misfits: >-
    <[f'{key} is missing' if not has_source(key) else f'{key} has the shape {str(shape(key))}, not {str(size)}'
    for key, size in items(shapes) if not has_source(key) or shape(key) != size] +
    [f'{key} has no place' for key in keys('<k...>') if key not in shapes]>
require:
  - that: metadata('general.architecture') == 'gpt2'
    message: the file's general.architecture is not gpt2
  - that: not misfits or fail(join('; ', misfits[:3]))
    message: the tensors are not those of a transformers model with the file's metadata
rules:
  - from: token_embd.weight
    to: transformer.wte.weight
  - from: position_embd.weight
    to: transformer.wpe.weight
  - from: blk.<i>.<module>.<p>
    to: transformer.h.<i>.<modules[module][0]>.<p>
    ops:
      - permute: [1, 0]
        when: rank(source) == 2
  - from: output_norm.<p>
    to: transformer.ln_f.<p>
  - from: output.weight
    to: lm_head.weight
    optional: true
unmatched: error
output:
  files:
    config.json:
      architectures: [GPT2LMHeadModel]
      model_type: gpt2
      dtype: <dtype('blk.0.attn_output.weight')>
      vocab_size: <table[0]>
      n_positions: <positions>
      n_embd: <width>
      n_inner: <inner>
      n_layer: <depth>
      n_head: <metadata('gpt2.attention.head_count')>
      activation_function: gelu_new
      layer_norm_epsilon: <metadata('gpt2.attention.layer_norm_epsilon')>
      tie_word_embeddings: <not has_head>
      bos_token_id: <metadata('tokenizer.ggml.bos_token_id', None)>
      eos_token_id: <metadata('tokenizer.ggml.eos_token_id', None)>
