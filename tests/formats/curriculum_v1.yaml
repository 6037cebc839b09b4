format_version: 1
recipe: recipe_v1.yaml
rounds:
- {routes: 4, steps: 20, learning_rate: 0.005, final_fraction: 0.2}
pitch_deg: 0.0
