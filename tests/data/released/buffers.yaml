# The source has nothing for embeddings.position_ids, bn.num_batches_tracked.
tensorgraft: 1
description: From buffers.source.safetensors to buffers.target.safetensors
rules:
  # The target has no place for these.
  - drop: rotary.inv_freq
  - from: bn.<p>
  - from: encoder.layer.<rest...>
    to: blocks.<rest>
  # The target computes these buffers itself.
  - keep: [embeddings.position_ids, bn.num_batches_tracked]
unmatched: error
