tensorgraft: 1
name: llama-tensor-parallel
description: |
  Meta's Llama layout, whole or as the ranks 'consolidated.<r>.pth', to one whole model or to other ranks.
params:
  ranks:                # how many to write, to an output with <r>; left out, the model is whole
  heads: <config.get('n_heads')>   # needed to write ranks; from params.json
  embedding_axis:       # for writing: 1 up to Llama 2, 0 from Llama 3; left out, the source tells it
let:
  held: <count('rank<r:int>/norm.weight')>
  first: <'rank0/' if held else ''>
  splits: <given('ranks')>
  names: <[key[6:] for key in keys('rank0/<k...>')]>
  width: <shape(first + 'norm.weight', 0)>
  embedding: <shape(first + 'tok_embeddings.weight')>
  query_rows: <shape(first + 'layers.0.attention.wq.weight', 0) * max(held, 1)>
  key_rows: <shape(first + 'layers.0.attention.wk.weight', 0) * max(held, 1)>
  head_size: <width // heads>
  held_axis: <0 if embedding[1] == width else 1>
  written_axis: >-
    <embedding_axis if given('embedding_axis') else held_axis if (held > 1) else
    0 if embedding[0] == 128256 else 1 if embedding[0] in [32000, 32016] else
    fail(f'a vocabulary of {embedding[0]} does not tell how to cut the embedding; give --set embedding_axis=1
    for the code of Llama 1 and 2, or 0 for that of Llama 3')>
  # Of the tensor `k`. A column-parallel layer's weight is cut along its rows, a row-parallel one's along its columns.
  is_embedding: <k == 'tok_embeddings.weight'>
  is_column_parallel: >-
    <k == 'output.weight' or any(k.endswith(f'.{layer}.weight') for layer in
    ['attention.wq', 'attention.wk', 'attention.wv', 'feed_forward.w1', 'feed_forward.w3'])>
  is_row_parallel: <k.endswith('.attention.wo.weight') or k.endswith('.feed_forward.w2.weight')>
  is_cut: <is_embedding or is_column_parallel or is_row_parallel>
  is_replicated: <k.endswith('norm.weight') or k.endswith('rope.freqs')>
  joined_along: <held_axis if is_embedding else 0 if is_column_parallel else 1>
  cut_along: <written_axis if is_embedding else 0 if is_column_parallel else 1>
require:
  - that: >-
      not held or count('<k...>') == held * len(names) and
      all(has_source(f'rank{r}/{name}') and shape(f'rank{r}/{name}') == shape(f'rank0/{name}')
      for r in range(held) for name in names)
    message: the ranks do not all have the same keys and shapes
  - that: query_rows == width
    message: the queries' projection does not come out square, so ranks are missing or this is no Llama
  - that: >-
      not given('heads') or key_rows == head_size * (config.get('n_kv_heads') or key_rows // head_size)
    message: the keys' projection does not have the n_kv_heads of params.json; the ranks may repeat heads
  - that: not splits or ranks == int(ranks) and 1 <= ranks
    message: ranks must be a whole number from 1
  - that: not splits or width % heads == 0 and heads % ranks == 0 and key_rows % (head_size * ranks) == 0
    message: the number of ranks must divide both the heads and the key-value heads
  - that: not given('embedding_axis') or embedding_axis in [0, 1]
    message: embedding_axis must be 0 or 1
rules:
  # Ranks to a whole model
  - from: rank<r:int>/<k...>
    when: not splits and is_cut
    to: <k>
    ops:
      - &join {concat: {dim: <joined_along>, over: r}}
    optional: true
  - from: rank<r:int>/<k...>
    when: not splits and is_replicated
    to: <k>
    ops:
      - &compare {tie: {over: r}}
    optional: true
  # Ranks to ranks
  - from: rank<r:int>/<k...>
    when: splits and is_cut
    to: rank<n>/<k>
    ops:
      - *join
      - &cut {split: {dim: <cut_along>, parts: <ranks>, over: n}}
    optional: true
  - from: rank<r:int>/<k...>
    when: splits and is_replicated
    to: rank<n>/<k>
    ops:
      - *compare
      - &repeat {repeat: {dim: 0, times: <ranks>}}
      - &deal {split: {dim: 0, parts: <ranks>, over: n}}
    optional: true
  # A whole model to ranks
  - from: <k...>
    when: splits and is_cut
    to: rank<n>/<k>
    ops: [*cut]
    optional: true
  - from: <k...>
    when: splits and is_replicated
    to: rank<n>/<k>
    ops: [*repeat, *deal]
    optional: true
  - from: <k...>
    when: not splits and (is_cut or is_replicated)
    optional: true
unmatched: error
output:
  files:
    params.json: <config if 'n_layers' in config else None>
