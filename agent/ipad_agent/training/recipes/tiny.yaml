# A small model for recorded episodes, sized to train on one CPU core.
model:
  preset: tiny
rules: embedded
batch_size: 16
steps: 30000
validate_every: 1000
validation_samples: 512
optimiser:
  learning_rate: 2e-3
  betas: [0.9, 0.98]
  weight_decay: 0.03
  warmup_steps: 200
  final_fraction: 0.01
  clip_norm: 5
loss:
  discount: 0.3
  all_proposals: 0.1
  axes: [1, 2, 4]
  sub_scores: 0.5
  imitation_distance_m: 1.5
  mapping: 1
  corners: 0.05
  validity: 1
augmentation:
  colour: 0.3
  hide_speed: 0.2
  hide_target: 0.03
