# The NYUD-v2 timeline at 120×160 on a frozen DINOv2, for a laptop
extends: nyud-main
rounds: 20
data:
  size: [120, 160]
  max_side: 160
  holdout: 0.1
  augment: {scale: [1, 1], jitter: false}
model:
  encoder: vit_small_patch14_dinov2.lvd142m
  frozen: true
  zoom: 2
  decoder_width: 24
  decoder_norm: layer
  head_start: prior
  embedding_width: 64
train:
  lr: 0.0005
  schedule: constant
eval:
  every: 0
  thresholds: 19
