tensorgraft: 1
name: unwrap
description: Removes the `module.` of DataParallel and the `_orig_mod.` of torch.compile, at any depth.
allow: [applied_twice]   # a second run changes nothing
rules:
  - from: <k...>
    to: <without(k, 'module', '_orig_mod')>
