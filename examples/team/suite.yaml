title: Braking
plugins: [checks]
expect:
  - succeeds
  - time to collision at least 1.5
  - time to collision falls by at most 0.15
  - lane offset at most 0.5
scenarios:
  - generate: Delivery
    traffic: false
    sweep: {ego_speed_mps: [10, 16]}
  - generate: StoppedCar
    traffic: false
    sweep: {gap_m: [100], ego_speed_mps: [20]}
