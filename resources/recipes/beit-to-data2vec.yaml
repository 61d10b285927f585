tensorgraft: 1
name: beit-to-data2vec
former_hashes: [23d853ed81241b17]
description: A BEiT checkpoint, to fairseq's data2vec for images, inside fairseq's envelope.
params:
  type: image_classification
  inception_norms: false
choices:
  type: [image_classification, vision]
let:
  classifies: <type == 'image_classification'>
  inner: <'model.' if classifies else ''>   # the classifier wraps the vision model
  classifier_cfg:
    _name: data2vec_image_classification
    pretrained_model_args:
      model: {_name: data2vec_vision, shared_rel_pos_bias: false}
      task: {_name: image_pretraining}
  vision_cfg: {_name: data2vec_vision}
source:
  root: [module, model, /]
rules:
  - from: cls_token
    to: <inner>cls_emb
    expect: 1
  - from: mask_token
    to: mask_emb
    optional: true
  - from: patch_embed.proj.<p>
    to: <inner>patch_embed.conv.<p>
  - from: lm_head.<p>
    to: final_proj.<p>
    optional: true
  - from: <name:fc_norm|head>.<p>
    optional: true
  - from: blocks.<i>.mlp.fc<n>.<p>
    to: <inner>encoder.blocks.<i>.mlp.<2*(n-1)>.<p>   # a Sequential, with the activation at 1
  - from: <k...>
    to: <inner>encoder.<k>
unmatched: error
output:
  root: model
  values:
    cfg:
      criterion: {_name: model, log_keys: [correct]}
      task:
        _name: <'image_classification' if classifies else 'image_pretraining'>
        data: .
        normalization_mean: <[0.5, 0.5, 0.5] if inception_norms else [0.485, 0.456, 0.406]>
        normalization_std: <[0.5, 0.5, 0.5] if inception_norms else [0.229, 0.224, 0.225]>
      model: <classifier_cfg if classifies else vision_cfg>
    best_loss: null
    optimizer: null
    extra_state: {}
