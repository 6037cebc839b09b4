# The rounds that trained the bundled model.
recipe: tiny
rounds:
  - {routes: 440, steps: 2000, learning_rate: 5e-3, final_fraction: 0.2}
