# The bundled model's last rounds. They start from the result of default.yaml, on new routes.
recipe: small
rig: small
untidy: true
fading: 0.6
rounds:
  - routes: 560
    steps: 2500
    learning_rate: 1.5e-3
    final_fraction: 0.1
    changes:
      model:
        object_tokens: 32
        history_optional: true
        haste: 1.5
        choice:
          imitation: 1
          no_at_fault_collisions: 3
          drivable_area_compliance: 2
          traffic_light_compliance: 2
          stop_sign_compliance: 2
      loss: {objects: 1.5, hazards: 3}
      augmentation: {hide_history: 0.01}
    emphasis:
      AccidentTwoWays: 1.5
      ConstructionObstacleTwoWays: 2
      ParkedObstacleTwoWays: 1.5
      VehicleOpensDoorTwoWays: 1.5
      HazardAtSideLaneTwoWays: 1.5
      CrossingBicycleFlow: 1.5
      EnterActorFlow: 2
      HighwayExit: 2
      InterurbanActorFlow: 1.5
      InterurbanAdvancedActorFlow: 1.5
      MergerIntoSlowTraffic: 2
      MergerIntoSlowTrafficV2: 2
      NonSignalizedJunctionLeftTurn: 2
      NonSignalizedJunctionLeftTurnEnterFlow: 1.5
      NonSignalizedJunctionRightTurn: 1.5
      SignalizedJunctionLeftTurn: 1.5
      SignalizedJunctionRightTurn: 1.5
      OppositeVehicleRunningRedLight: 1.5
      OppositeVehicleTakingPriority: 1.5
      YieldToEmergencyVehicle: 1.5
      ControlLoss: 0.5
  - {routes: 320, steps: 2200, learning_rate: 1e-3, final_fraction: 0.01}
  - routes: 70
    steps: 300
    learning_rate: 2.5e-4
    final_fraction: 0.02
    changes:
      model:
        haste: 2.6
        choice:
          imitation: 1
          no_at_fault_collisions: 4.5
          drivable_area_compliance: 2.5
          traffic_light_compliance: 3.5
          stop_sign_compliance: 4
    emphasis: {AccidentTwoWays: 5, ConstructionObstacleTwoWays: 5, ParkedObstacleTwoWays: 5}
  - routes: 800
    steps: 5500
    learning_rate: 1.5e-3
    final_fraction: 0.01
    changes: {model: {haste: 2}}
    emphasis:
      AccidentTwoWays: 2
      ConstructionObstacleTwoWays: 2
      ParkedObstacleTwoWays: 2
      VehicleOpensDoorTwoWays: 2
      OppositeVehicleRunningRedLight: 2
      OppositeVehicleTakingPriority: 2
      SignalizedJunctionLeftTurn: 2
      NonSignalizedJunctionRightTurn: 2
