# The paper's five tasks and timeline on small synthetic scenes, for a laptop
extends: pascal-main
data:
  name: scenes
  size: [48, 48]
  holdout: 0.1
  augment: {scale: [1, 1], jitter: false}
model:
  encoder: small
  decoder_width: 16
  embedding_width: 64
train:
  lr: 0.004
  samples_per_round: 32
eval:
  subset: 32
  thresholds: 19
