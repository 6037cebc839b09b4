expect: no collision
scenarios:
  - generate: StoppedCar
    traffic: false
    ranges: {ego_speed_mps: [3, 25], gap_m: [10, 50]}
