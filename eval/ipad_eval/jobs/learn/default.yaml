# The bundled model's first rounds. Its others are in refine.yaml.
recipe: small
rig: small
fading: 0.8
rounds:
  - {routes: 396, steps: 1500, learning_rate: 5e-3, final_fraction: 0.2}
  - routes: 230
    steps: 2200
    learning_rate: 4e-3
    final_fraction: 0.2
    changes: {model: {haste: 1.2}, loss: {objects: 1.5}}
    emphasis:
      AccidentTwoWays: 1.5
      ConstructionObstacleTwoWays: 1.5
      ParkedObstacleTwoWays: 1.5
      VehicleOpensDoorTwoWays: 1.5
      CrossingBicycleFlow: 1.5
      EnterActorFlow: 2
      HighwayExit: 2
      InterurbanActorFlow: 2
      InterurbanAdvancedActorFlow: 2
      MergerIntoSlowTraffic: 2
      MergerIntoSlowTrafficV2: 2
      NonSignalizedJunctionLeftTurn: 1.5
      NonSignalizedJunctionRightTurn: 1.5
      SignalizedJunctionLeftTurn: 1.5
      SignalizedJunctionRightTurn: 1.5
      OppositeVehicleRunningRedLight: 1.5
      OppositeVehicleTakingPriority: 1.5
      YieldToEmergencyVehicle: 3
      ControlLoss: 0.4
      HardBreakRoute: 0.5
      HighwayCutIn: 0.5
      ParkingCutIn: 0.5
      StaticCutIn: 0.5
      VanillaSignalizedTurnEncounterGreenLight: 0.5
      VanillaSignalizedTurnEncounterRedLight: 0.5
  - routes: 300
    steps: 3000
    learning_rate: 3e-3
    final_fraction: 0.03
    changes:
      model:
        history_optional: true
        haste: 1.5
        choice:
          imitation: 1
          no_at_fault_collisions: 3
          drivable_area_compliance: 2
          traffic_light_compliance: 2
          stop_sign_compliance: 2
      loss: {hazards: 3}
      augmentation: {hide_history: 0.01}
  - routes: 440
    steps: 5000
    learning_rate: 2.5e-3
    final_fraction: 0.01
    emphasis:
      BlockedIntersection: 1.5
      ConstructionObstacleTwoWays: 2
      DynamicObjectCrossing: 1.5
      HardBreakRoute: 1
      HazardAtSideLaneTwoWays: 1.5
      NonSignalizedJunctionLeftTurn: 2
      VehicleTurningRoute: 1.5
      YieldToEmergencyVehicle: 1.5
