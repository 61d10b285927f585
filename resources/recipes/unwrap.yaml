tensorgraft: 1
name: unwrap
former_hashes: [43536eb07cc7ab93]
description: |
  Removes what wrappers put into the keys, at any depth.
  It knows those of DataParallel, torch.compile, Lightning, FSDP and activation checkpointing.
allow: [applied_twice]   # a second run changes nothing
let:
  flat_names: [_flat_param, flat_param, flat_param_<<n:int>]
require:
  - that: not any(has_source(start + name) for start in ['', '<k...>.', '<k...>/'] for name in flat_names)
    message: >-
      the source has FSDP's flat parameters, each of which holds many weights or a shard of them;
      save the model's full state dict instead
rules:
  - from: <k...>
    to: >-
      <without(k, 'module', '_orig_mod', '_forward_module', '_original_module',
      '_fsdp_wrapped_module', '_fpw_module', '_checkpoint_wrapped_module')>
