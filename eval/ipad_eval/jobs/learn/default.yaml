# The rounds that trained the bundled model.
recipe: tiny
rounds:
  - {routes: 440, steps: 2000, learning_rate: 5e-3, final_fraction: 0.2}
  - {routes: 350, steps: 2500, learning_rate: 4e-3, final_fraction: 0.25}
  - {routes: 260, steps: 4300, learning_rate: 3e-3, final_fraction: 0.01}
