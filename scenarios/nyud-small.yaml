# The NYUD-v2 timeline at 96×128 with a pretrained ResNet-18, for a laptop
extends: nyud-main
rounds: 20
data:
  size: [96, 128]
  max_side: 128
  holdout: 0.1
  augment: {scale: [1, 1], jitter: false}
model:
  encoder: resnet18.a1_in1k
  decoder_width: 16
  embedding_width: 64
train:
  lr: 6e-4
  samples_per_round: 64
eval:
  subset: 32
  thresholds: 19
