# The released recipe for NAVSIM's navtrain split.
model:
  preset: navsim
rules: pdms
backbone_weights: timm/resnet34.a1_in1k
batch_size: 64
epochs: 20
gpu_precision: 16-mixed
loss:  # The released code has these two the other way round from the paper.
  corners: 0.1
  validity: 1
augmentation:
  grid_mask: 0.7
