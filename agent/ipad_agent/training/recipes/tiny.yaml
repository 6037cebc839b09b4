# A small model for recorded episodes, sized to train on one CPU core.
model:
  preset: tiny
rules: embedded
batch_size: 32
steps: 5000
validate_every: 500
validation_samples: 512
optimiser:
  muon: true
  learning_rate: 5e-3
  betas: [0.9, 0.98]
  weight_decay: 0.03
  warmup_steps: 50
  final_fraction: 0.01
  clip_norm: 5
loss:
  discount: 0.3
  all_proposals: 0.25
  axes: [1, 2, 4]
  score: 2
  sub_scores: 1
  imitation_distance_m: 1.5
  mapping: 1.5
  corners: 0.05
  validity: 1.5
augmentation:
  hide_speed: 0.08
  hide_target: 0.03
