<routes>
  <route id="BlockedIntersection.1" town="Millbrook">
    <waypoints>
      <position x="266.75" y="-205.25" z="0"/>
      <position x="257.75" y="-205.25" z="0"/>
      <position x="247.75" y="-205.25" z="0"/>
      <position x="238.75" y="-205.25" z="0"/>
      <position x="225.25" y="-218.75" z="0.001"/>
      <position x="225.25" y="-227.75" z="0.021"/>
      <position x="225.25" y="-236.75" z="0.072"/>
      <position x="225.25" y="-245.75" z="0.149"/>
      <position x="225.25" y="-254.75" z="0.248"/>
    </waypoints>
    <scenarios>
      <scenario name="BlockedIntersection_1" type="BlockedIntersection">
        <trigger_point x="260.75" y="-205.25" z="0" yaw="180"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="100" precipitation="100" precipitation_deposits="90" wetness="0" wind_intensity="100" fog_density="60" sun_azimuth_angle="50" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="100" precipitation="100" precipitation_deposits="90" wetness="0" wind_intensity="100" fog_density="60" sun_azimuth_angle="50" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="StaticCutIn.1" town="Millbrook">
    <waypoints>
      <position x="-393.915" y="60.506" z="8.065"/>
      <position x="-394.523" y="50.526" z="8.282"/>
      <position x="-394.737" y="41.529" z="8.476"/>
      <position x="-394.75" y="31.529" z="8.687"/>
      <position x="-394.75" y="21.529" z="8.896"/>
      <position x="-394.75" y="12.529" z="9.083"/>
      <position x="-394.75" y="2.529" z="9.29"/>
      <position x="-394.75" y="-7.471" z="9.495"/>
      <position x="-394.75" y="-16.471" z="9.678"/>
      <position x="-394.75" y="-26.471" z="9.88"/>
      <position x="-394.75" y="-35.471" z="10.059"/>
      <position x="-394.75" y="-45.471" z="10.257"/>
      <position x="-394.75" y="-55.471" z="10.452"/>
      <position x="-394.75" y="-64.471" z="10.625"/>
      <position x="-394.75" y="-74.471" z="10.815"/>
    </waypoints>
    <scenarios>
      <scenario name="StaticCutIn_1" type="StaticCutIn">
        <trigger_point x="-394.605" y="48.527" z="8.325" yaw="-91.918"/>
        <distance value="44"/>
        <direction value="right"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="5" precipitation="0" precipitation_deposits="50" wetness="0" wind_intensity="10" fog_density="9" sun_azimuth_angle="245" sun_altitude_angle="15"/>
      <weather route_percentage="100" cloudiness="5" precipitation="0" precipitation_deposits="50" wetness="0" wind_intensity="10" fog_density="9" sun_azimuth_angle="245" sun_altitude_angle="15"/>
    </weathers>
  </route>
  <route id="ConstructionObstacleTwoWays.1" town="Millbrook">
    <waypoints>
      <position x="500.339" y="1.75" z="0"/>
      <position x="510.339" y="1.75" z="0"/>
      <position x="519.339" y="1.75" z="0"/>
      <position x="529.339" y="1.75" z="0"/>
      <position x="539.339" y="1.75" z="0"/>
      <position x="548.339" y="1.75" z="0"/>
      <position x="558.339" y="1.75" z="0"/>
      <position x="568.339" y="1.75" z="0"/>
      <position x="577.339" y="1.75" z="0"/>
      <position x="587.339" y="1.75" z="0"/>
      <position x="596.339" y="1.75" z="0"/>
      <position x="606.339" y="1.75" z="0"/>
      <position x="616.339" y="1.75" z="0"/>
      <position x="625.339" y="1.75" z="0"/>
      <position x="635.339" y="1.75" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="ConstructionObstacleTwoWays_1" type="ConstructionObstacleTwoWays">
        <trigger_point x="510.339" y="1.75" z="0" yaw="0"/>
        <distance value="40"/>
        <frequency from="68" to="184"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="60" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="3" sun_azimuth_angle="198" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="60" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="3" sun_azimuth_angle="198" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="MergerIntoSlowTrafficV2.1" town="Millbrook">
    <waypoints>
      <position x="971" y="-894.75" z="9"/>
      <position x="977" y="-894.75" z="9"/>
      <position x="982" y="-894.75" z="9"/>
      <position x="992" y="-891.25" z="9"/>
      <position x="999" y="-891.25" z="9"/>
      <position x="1081" y="-891.25" z="9"/>
      <position x="1090" y="-891.25" z="9.001"/>
      <position x="1099" y="-891.25" z="9.003"/>
      <position x="1107" y="-891.25" z="9.007"/>
      <position x="1116" y="-891.25" z="9.012"/>
      <position x="1125" y="-891.25" z="9.019"/>
    </waypoints>
    <scenarios>
      <scenario name="MergerIntoSlowTrafficV2_1" type="MergerIntoSlowTrafficV2">
        <trigger_point x="975" y="-894.75" z="9" yaw="0"/>
        <flow_speed value="10"/>
        <source_dist_interval from="13" to="30"/>
        <start_actor_flow x="955.126" y="-883.208" z="9.079"/>
        <end_actor_flow x="1117" y="-891.25" z="9.013"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="5" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="59" sun_azimuth_angle="233" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="5" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="59" sun_azimuth_angle="233" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="OppositeVehicleTakingPriority.1" town="Millbrook">
    <waypoints>
      <position x="661.625" y="-358.875" z="4.723"/>
      <position x="661.625" y="-367.875" z="4.872"/>
      <position x="661.625" y="-375.875" z="4.958"/>
      <position x="661.625" y="-384.875" z="4.998"/>
      <position x="661.625" y="-415.125" z="5.002"/>
      <position x="661.625" y="-424.125" z="5.04"/>
      <position x="661.625" y="-432.125" z="5.123"/>
      <position x="661.625" y="-440.125" z="5.248"/>
      <position x="661.625" y="-449.125" z="5.431"/>
    </waypoints>
    <scenarios>
      <scenario name="OppositeVehicleTakingPriority_1" type="OppositeVehicleTakingPriority">
        <trigger_point x="661.625" y="-362.875" z="4.795" yaw="-90"/>
        <direction value="left"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="100" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="2" sun_azimuth_angle="308" sun_altitude_angle="70"/>
      <weather route_percentage="100" cloudiness="100" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="2" sun_azimuth_angle="308" sun_altitude_angle="70"/>
    </weathers>
  </route>
  <route id="SignalizedJunctionLeftTurnEnterFlow.1" town="Millbrook">
    <waypoints>
      <position x="438.25" y="-46.25" z="0"/>
      <position x="438.25" y="-38.25" z="0"/>
      <position x="438.25" y="-30.25" z="0"/>
      <position x="438.25" y="-23.25" z="0"/>
      <position x="438.25" y="-15.25" z="0"/>
      <position x="455.25" y="1.75" z="0"/>
      <position x="464.25" y="1.75" z="0"/>
      <position x="472.25" y="1.75" z="0"/>
      <position x="480.25" y="1.75" z="0"/>
      <position x="489.25" y="1.75" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="SignalizedJunctionLeftTurnEnterFlow_1" type="SignalizedJunctionLeftTurnEnterFlow">
        <trigger_point x="438.25" y="-38.25" z="0" yaw="90"/>
        <flow_speed value="8"/>
        <source_dist_interval from="18" to="28"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="100" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="60" sun_azimuth_angle="27" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="100" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="60" sun_azimuth_angle="27" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="HazardAtSideLaneTwoWays.1" town="Millbrook">
    <waypoints>
      <position x="918.142" y="-598.375" z="14.088"/>
      <position x="928.142" y="-598.375" z="14.17"/>
      <position x="937.142" y="-598.375" z="14.262"/>
      <position x="947.142" y="-598.375" z="14.381"/>
      <position x="957.142" y="-598.375" z="14.516"/>
      <position x="966.142" y="-598.375" z="14.646"/>
      <position x="976.142" y="-598.375" z="14.799"/>
      <position x="986.142" y="-598.375" z="14.956"/>
      <position x="995.142" y="-598.375" z="15.099"/>
      <position x="1005.142" y="-598.375" z="15.255"/>
      <position x="1014.142" y="-598.375" z="15.39"/>
      <position x="1024.142" y="-598.375" z="15.532"/>
      <position x="1034.142" y="-598.375" z="15.662"/>
      <position x="1043.142" y="-598.375" z="15.765"/>
      <position x="1053.142" y="-598.375" z="15.861"/>
    </waypoints>
    <scenarios>
      <scenario name="HazardAtSideLaneTwoWays_1" type="HazardAtSideLaneTwoWays">
        <trigger_point x="931.142" y="-598.375" z="14.199" yaw="0"/>
        <distance value="41"/>
        <bicycle_speed value="6"/>
        <bicycle_drive_distance value="72"/>
        <frequency value="95"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="60" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="69" sun_azimuth_angle="251" sun_altitude_angle="-90"/>
      <weather route_percentage="100" cloudiness="60" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="69" sun_azimuth_angle="251" sun_altitude_angle="-90"/>
    </weathers>
  </route>
  <route id="AccidentTwoWays.1" town="Millbrook">
    <waypoints>
      <position x="1498.25" y="-239.926" z="10.998"/>
      <position x="1498.25" y="-230.926" z="10.72"/>
      <position x="1498.25" y="-220.926" z="10.415"/>
      <position x="1498.25" y="-211.926" z="10.144"/>
      <position x="1498.25" y="-201.926" z="9.851"/>
      <position x="1498.25" y="-192.926" z="9.597"/>
      <position x="1498.25" y="-183.926" z="9.354"/>
      <position x="1498.25" y="-173.926" z="9.1"/>
      <position x="1498.25" y="-164.926" z="8.888"/>
      <position x="1498.25" y="-155.926" z="8.693"/>
      <position x="1498.25" y="-145.926" z="8.5"/>
      <position x="1498.25" y="-136.926" z="8.349"/>
      <position x="1498.25" y="-126.926" z="8.21"/>
      <position x="1498.25" y="-117.926" z="8.113"/>
    </waypoints>
    <scenarios>
      <scenario name="AccidentTwoWays_1" type="AccidentTwoWays">
        <trigger_point x="1498.25" y="-225.926" z="10.567" yaw="90"/>
        <distance value="40"/>
        <frequency from="44" to="181"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="5" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="53" sun_azimuth_angle="107" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="5" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="53" sun_azimuth_angle="107" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="OppositeVehicleRunningRedLight.1" town="Millbrook">
    <waypoints>
      <position x="399.75" y="-198.25" z="0"/>
      <position x="407.75" y="-198.25" z="0"/>
      <position x="416.75" y="-198.25" z="0"/>
      <position x="424.75" y="-198.25" z="0"/>
      <position x="441.75" y="-218.75" z="0.001"/>
      <position x="441.75" y="-227.75" z="0.021"/>
      <position x="441.75" y="-236.75" z="0.072"/>
      <position x="441.75" y="-245.75" z="0.149"/>
      <position x="441.75" y="-254.75" z="0.248"/>
    </waypoints>
    <scenarios>
      <scenario name="OppositeVehicleRunningRedLight_1" type="OppositeVehicleRunningRedLight">
        <trigger_point x="407.75" y="-198.25" z="0" yaw="0"/>
        <direction value="right"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="60" precipitation="30" precipitation_deposits="50" wetness="0" wind_intensity="30" fog_density="2" sun_azimuth_angle="230" sun_altitude_angle="15"/>
      <weather route_percentage="100" cloudiness="60" precipitation="30" precipitation_deposits="50" wetness="0" wind_intensity="30" fog_density="2" sun_azimuth_angle="230" sun_altitude_angle="15"/>
    </weathers>
  </route>
  <route id="NonSignalizedJunctionLeftTurn.1" town="Millbrook">
    <waypoints>
      <position x="612.875" y="1.75" z="0"/>
      <position x="620.875" y="1.75" z="0"/>
      <position x="628.875" y="1.75" z="0"/>
      <position x="636.875" y="1.75" z="0"/>
      <position x="644.875" y="1.75" z="0"/>
      <position x="661.625" y="-15.25" z="0"/>
      <position x="661.625" y="-23.25" z="0.008"/>
      <position x="661.625" y="-30.25" z="0.026"/>
      <position x="661.625" y="-38.25" z="0.056"/>
      <position x="661.625" y="-46.25" z="0.095"/>
    </waypoints>
    <scenarios>
      <scenario name="NonSignalizedJunctionLeftTurn_1" type="NonSignalizedJunctionLeftTurn">
        <trigger_point x="620.875" y="1.75" z="0" yaw="0"/>
        <flow_speed value="12"/>
        <source_dist_interval from="22" to="27"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="100" precipitation="60" precipitation_deposits="54" wetness="0" wind_intensity="60" fog_density="55" sun_azimuth_angle="75" sun_altitude_angle="-90"/>
      <weather route_percentage="100" cloudiness="100" precipitation="60" precipitation_deposits="54" wetness="0" wind_intensity="60" fog_density="55" sun_azimuth_angle="75" sun_altitude_angle="-90"/>
    </weathers>
  </route>
  <route id="NonSignalizedJunctionRightTurn.1" town="Millbrook">
    <waypoints>
      <position x="881.625" y="-557.875" z="13.643"/>
      <position x="881.625" y="-566.875" z="13.828"/>
      <position x="881.625" y="-575.875" z="13.949"/>
      <position x="881.625" y="-584.875" z="13.998"/>
      <position x="895.25" y="-598.375" z="14.001"/>
      <position x="904.25" y="-598.375" z="14.017"/>
      <position x="913.25" y="-598.375" z="14.057"/>
      <position x="922.25" y="-598.375" z="14.119"/>
      <position x="931.25" y="-598.375" z="14.2"/>
    </waypoints>
    <scenarios>
      <scenario name="NonSignalizedJunctionRightTurn_1" type="NonSignalizedJunctionRightTurn">
        <trigger_point x="881.625" y="-561.875" z="13.733" yaw="-90"/>
        <flow_speed value="9"/>
        <source_dist_interval from="16" to="37"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="100" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="2" sun_azimuth_angle="190" sun_altitude_angle="15"/>
      <weather route_percentage="100" cloudiness="100" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="2" sun_azimuth_angle="190" sun_altitude_angle="15"/>
    </weathers>
  </route>
  <route id="ParkingCutIn.1" town="Millbrook">
    <waypoints>
      <position x="66.153" y="-601.625" z="6.414"/>
      <position x="56.156" y="-601.5" z="6.219"/>
      <position x="47.247" y="-600.286" z="6.043"/>
      <position x="37.673" y="-597.436" z="5.844"/>
      <position x="28.688" y="-593.072" z="5.644"/>
      <position x="21.299" y="-587.949" z="5.463"/>
      <position x="14.064" y="-581.063" z="5.261"/>
      <position x="8.027" y="-573.106" z="5.062"/>
      <position x="3.761" y="-565.19" z="4.884"/>
      <position x="0.432" y="-555.772" z="4.69"/>
      <position x="-1.229" y="-546.935" z="4.519"/>
      <position x="-1.625" y="-536.95" z="4.334"/>
      <position x="-1.625" y="-526.95" z="4.152"/>
      <position x="-1.625" y="-517.95" z="3.996"/>
      <position x="-1.625" y="-507.95" z="3.832"/>
    </waypoints>
    <scenarios>
      <scenario name="ParkingCutIn_1" type="ParkingCutIn">
        <trigger_point x="52.175" y="-601.124" z="6.141" yaw="172.704"/>
        <direction value="right"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="5" precipitation="0" precipitation_deposits="50" wetness="0" wind_intensity="10" fog_density="4" sun_azimuth_angle="0" sun_altitude_angle="70"/>
      <weather route_percentage="100" cloudiness="5" precipitation="0" precipitation_deposits="50" wetness="0" wind_intensity="10" fog_density="4" sun_azimuth_angle="0" sun_altitude_angle="70"/>
    </weathers>
  </route>
  <route id="VehicleTurningRoute.1" town="Millbrook">
    <waypoints>
      <position x="617.75" y="-598.375" z="8.826"/>
      <position x="626.75" y="-598.375" z="8.917"/>
      <position x="635.75" y="-598.375" z="8.976"/>
      <position x="644.75" y="-598.375" z="8.999"/>
      <position x="658.375" y="-584.875" z="8.998"/>
      <position x="658.375" y="-575.875" z="8.96"/>
      <position x="658.375" y="-566.875" z="8.863"/>
      <position x="658.375" y="-557.875" z="8.715"/>
      <position x="658.375" y="-548.875" z="8.522"/>
    </waypoints>
    <scenarios>
      <scenario name="VehicleTurningRoute_1" type="VehicleTurningRoute">
        <trigger_point x="620.75" y="-598.375" z="8.859" yaw="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="100" precipitation="60" precipitation_deposits="54" wetness="0" wind_intensity="60" fog_density="6" sun_azimuth_angle="357" sun_altitude_angle="90"/>
      <weather route_percentage="100" cloudiness="100" precipitation="60" precipitation_deposits="54" wetness="0" wind_intensity="60" fog_density="6" sun_azimuth_angle="357" sun_altitude_angle="90"/>
    </weathers>
  </route>
  <route id="HazardAtSideLane.1" town="Millbrook">
    <waypoints>
      <position x="508.615" y="291.25" z="0"/>
      <position x="498.615" y="291.25" z="0"/>
      <position x="489.615" y="291.25" z="0"/>
      <position x="479.615" y="291.25" z="0"/>
      <position x="469.615" y="291.25" z="0"/>
      <position x="460.615" y="291.25" z="0"/>
      <position x="450.615" y="291.25" z="0"/>
      <position x="440.615" y="291.25" z="0"/>
      <position x="431.615" y="291.25" z="0"/>
      <position x="421.615" y="291.25" z="0"/>
      <position x="412.615" y="291.25" z="0"/>
      <position x="402.615" y="291.25" z="0"/>
      <position x="392.615" y="291.25" z="0"/>
      <position x="383.615" y="291.25" z="0"/>
      <position x="373.615" y="291.25" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="HazardAtSideLane_1" type="HazardAtSideLane">
        <trigger_point x="498.615" y="291.25" z="0" yaw="180"/>
        <distance value="42"/>
        <bicycle_speed value="9"/>
        <bicycle_drive_distance value="47"/>
        <speed value="56"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="5" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="5" sun_azimuth_angle="251" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="5" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="5" sun_azimuth_angle="251" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="ConstructionObstacle.1" town="Millbrook">
    <waypoints>
      <position x="1272.543" y="291.25" z="3.371"/>
      <position x="1262.543" y="291.25" z="3.23"/>
      <position x="1253.543" y="291.25" z="3.105"/>
      <position x="1244.543" y="291.25" z="2.981"/>
      <position x="1234.543" y="291.25" z="2.846"/>
      <position x="1224.543" y="291.25" z="2.713"/>
      <position x="1215.543" y="291.25" z="2.595"/>
      <position x="1206.543" y="291.25" z="2.479"/>
      <position x="1196.543" y="291.25" z="2.352"/>
      <position x="1186.543" y="291.25" z="2.228"/>
      <position x="1177.543" y="291.25" z="2.118"/>
      <position x="1168.543" y="291.25" z="2.011"/>
      <position x="1158.543" y="291.25" z="1.894"/>
      <position x="1148.543" y="291.25" z="1.78"/>
      <position x="1139.543" y="291.25" z="1.679"/>
    </waypoints>
    <scenarios>
      <scenario name="ConstructionObstacle_1" type="ConstructionObstacle">
        <trigger_point x="1259.543" y="291.25" z="3.188" yaw="180"/>
        <distance value="43"/>
        <direction value="right"/>
        <speed value="42"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="100" precipitation="100" precipitation_deposits="90" wetness="90" wind_intensity="100" fog_density="4" sun_azimuth_angle="97" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="100" precipitation="100" precipitation_deposits="90" wetness="90" wind_intensity="100" fog_density="4" sun_azimuth_angle="97" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="VanillaSignalizedTurnEncounterGreenLight.1" town="Millbrook">
    <waypoints>
      <position x="469.25" y="-401.625" z="2.053"/>
      <position x="462.25" y="-401.625" z="2.016"/>
      <position x="455.25" y="-401.625" z="2.001"/>
      <position x="441.75" y="-415.125" z="2.002"/>
      <position x="441.75" y="-424.125" z="2.04"/>
      <position x="441.75" y="-433.125" z="2.137"/>
      <position x="441.75" y="-442.125" z="2.285"/>
      <position x="441.75" y="-451.125" z="2.478"/>
    </waypoints>
    <scenarios>
      <scenario name="VanillaSignalizedTurnEncounterGreenLight_1" type="VanillaSignalizedTurnEncounterGreenLight">
        <trigger_point x="467.25" y="-401.625" z="2.04" yaw="180"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="60" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="62" sun_azimuth_angle="285" sun_altitude_angle="-90"/>
      <weather route_percentage="100" cloudiness="60" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="62" sun_azimuth_angle="285" sun_altitude_angle="-90"/>
    </weathers>
  </route>
  <route id="InvadingTurn.1" town="Millbrook">
    <waypoints>
      <position x="1478.576" y="121.877" z="11.353"/>
      <position x="1471.485" y="128.917" z="11.638"/>
      <position x="1464.383" y="134.436" z="11.896"/>
      <position x="1455.811" y="139.573" z="12.184"/>
      <position x="1446.65" y="143.564" z="12.473"/>
      <position x="1438.031" y="146.138" z="12.732"/>
      <position x="1428.18" y="147.815" z="13.018"/>
      <position x="1418.196" y="148.25" z="13.3"/>
      <position x="1409.196" y="148.25" z="13.545"/>
      <position x="1399.196" y="148.25" z="13.813"/>
      <position x="1390.196" y="148.25" z="14.048"/>
      <position x="1380.196" y="148.25" z="14.303"/>
      <position x="1370.196" y="148.25" z="14.549"/>
      <position x="1361.196" y="148.25" z="14.763"/>
      <position x="1351.196" y="148.25" z="14.991"/>
    </waypoints>
    <scenarios>
      <scenario name="InvadingTurn_1" type="InvadingTurn">
        <trigger_point x="1471.485" y="128.917" z="11.638" yaw="138.851"/>
        <distance value="56"/>
        <offset value="0.29"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="40" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="6" sun_azimuth_angle="78" sun_altitude_angle="90"/>
      <weather route_percentage="100" cloudiness="40" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="6" sun_azimuth_angle="78" sun_altitude_angle="90"/>
    </weathers>
  </route>
  <route id="SequentialLaneChange.1" town="Millbrook">
    <waypoints>
      <position x="1457.799" y="298.25" z="6.24"/>
      <position x="1448.799" y="298.25" z="6.093"/>
      <position x="1439.799" y="298.25" z="5.946"/>
      <position x="1430.799" y="298.25" z="5.8"/>
      <position x="1420.799" y="294.75" z="5.639"/>
      <position x="1410.799" y="294.75" z="5.478"/>
      <position x="1401.799" y="294.75" z="5.334"/>
      <position x="1391.799" y="294.75" z="5.174"/>
      <position x="1381.799" y="291.25" z="5.016"/>
      <position x="1372.799" y="291.25" z="4.874"/>
      <position x="1362.799" y="291.25" z="4.718"/>
      <position x="1352.799" y="291.25" z="4.563"/>
      <position x="1343.799" y="291.25" z="4.425"/>
    </waypoints>
    <scenarios>
      <scenario name="SequentialLaneChange_1" type="SequentialLaneChange">
        <trigger_point x="1457.799" y="298.25" z="6.24" yaw="180"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="40" precipitation="0" precipitation_deposits="50" wetness="0" wind_intensity="10" fog_density="87" sun_azimuth_angle="18" sun_altitude_angle="-90"/>
      <weather route_percentage="100" cloudiness="40" precipitation="0" precipitation_deposits="50" wetness="0" wind_intensity="10" fog_density="87" sun_azimuth_angle="18" sun_altitude_angle="-90"/>
    </weathers>
  </route>
  <route id="NonSignalizedJunctionLeftTurnEnterFlow.1" town="Millbrook">
    <waypoints>
      <position x="881.75" y="43.25" z="1.184"/>
      <position x="881.75" y="34.25" z="1.089"/>
      <position x="881.75" y="24.25" z="1.023"/>
      <position x="881.75" y="15.25" z="1.001"/>
      <position x="864.75" y="-1.75" z="1"/>
      <position x="856.75" y="-1.75" z="0.994"/>
      <position x="847.75" y="-1.75" z="0.975"/>
      <position x="839.75" y="-1.75" z="0.95"/>
      <position x="831.75" y="-1.75" z="0.916"/>
    </waypoints>
    <scenarios>
      <scenario name="NonSignalizedJunctionLeftTurnEnterFlow_1" type="NonSignalizedJunctionLeftTurnEnterFlow">
        <trigger_point x="881.75" y="36.25" z="1.107" yaw="-90"/>
        <flow_speed value="10"/>
        <source_dist_interval from="16" to="25"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="100" precipitation="100" precipitation_deposits="90" wetness="90" wind_intensity="100" fog_density="8" sun_azimuth_angle="24" sun_altitude_angle="70"/>
      <weather route_percentage="100" cloudiness="100" precipitation="100" precipitation_deposits="90" wetness="90" wind_intensity="100" fog_density="8" sun_azimuth_angle="24" sun_altitude_angle="70"/>
    </weathers>
  </route>
  <route id="ParkingExit.1" town="Millbrook">
    <waypoints>
      <position x="1.625" y="-539.243" z="4.377"/>
      <position x="2.359" y="-549.204" z="4.572"/>
      <position x="4.457" y="-557.947" z="4.754"/>
      <position x="8.329" y="-567.153" z="4.96"/>
      <position x="13.719" y="-575.561" z="5.17"/>
      <position x="19.729" y="-582.247" z="5.36"/>
      <position x="27.518" y="-588.498" z="5.573"/>
      <position x="36.26" y="-593.327" z="5.785"/>
      <position x="44.732" y="-596.338" z="5.975"/>
      <position x="54.559" y="-598.117" z="6.182"/>
      <position x="63.551" y="-598.375" z="6.363"/>
      <position x="73.551" y="-598.375" z="6.556"/>
      <position x="83.551" y="-598.375" z="6.742"/>
      <position x="92.551" y="-598.375" z="6.903"/>
      <position x="102.551" y="-598.375" z="7.073"/>
    </waypoints>
    <scenarios>
      <scenario name="ParkingExit_1" type="ParkingExit">
        <trigger_point x="1.625" y="-539.243" z="4.377" yaw="-90"/>
        <direction value="right"/>
        <front_vehicle_distance value="9"/>
        <behind_vehicle_distance value="9"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="60" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="8" sun_azimuth_angle="14" sun_altitude_angle="15"/>
      <weather route_percentage="100" cloudiness="60" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="8" sun_azimuth_angle="14" sun_altitude_angle="15"/>
    </weathers>
  </route>
  <route id="EnterActorFlow.1" town="Millbrook">
    <waypoints>
      <position x="919.25" y="-1.75" z="1.058"/>
      <position x="911.25" y="-1.75" z="1.027"/>
      <position x="903.25" y="-1.75" z="1.008"/>
      <position x="895.25" y="-1.75" z="1"/>
      <position x="881.625" y="-15.25" z="1.001"/>
      <position x="881.625" y="-23.25" z="1.017"/>
      <position x="881.625" y="-31.25" z="1.058"/>
      <position x="881.625" y="-39.25" z="1.12"/>
      <position x="881.625" y="-47.25" z="1.202"/>
    </waypoints>
    <scenarios>
      <scenario name="EnterActorFlow_1" type="EnterActorFlow">
        <trigger_point x="913.25" y="-1.75" z="1.034" yaw="180"/>
        <flow_speed value="19"/>
        <source_dist_interval from="19" to="32"/>
        <start_actor_flow x="843.75" y="1.75" z="0.963"/>
        <end_actor_flow x="881.625" y="-30.25" z="1.052"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="100" precipitation="100" precipitation_deposits="90" wetness="90" wind_intensity="100" fog_density="60" sun_azimuth_angle="195" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="100" precipitation="100" precipitation_deposits="90" wetness="90" wind_intensity="100" fog_density="60" sun_azimuth_angle="195" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="TJunction.1" town="Millbrook">
    <waypoints>
      <position x="1359.25" y="-401.75" z="13.22"/>
      <position x="1350.25" y="-401.75" z="13.16"/>
      <position x="1341.25" y="-401.75" z="13.108"/>
      <position x="1332.25" y="-401.75" z="13.064"/>
      <position x="1323.25" y="-401.75" z="13.031"/>
      <position x="1314.25" y="-401.75" z="13.009"/>
      <position x="1305.25" y="-401.75" z="13"/>
      <position x="1288.25" y="-384.75" z="13.001"/>
      <position x="1288.25" y="-375.75" z="13.022"/>
      <position x="1288.25" y="-366.75" z="13.076"/>
      <position x="1288.25" y="-357.75" z="13.16"/>
      <position x="1288.25" y="-348.75" z="13.271"/>
    </waypoints>
    <scenarios>
      <scenario name="T_Junction_1" type="T_Junction">
        <trigger_point x="1339.25" y="-401.75" z="13.097" yaw="180"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="40" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="5" sun_azimuth_angle="351" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="40" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="5" sun_azimuth_angle="351" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="VehicleTurningRoutePedestrian.1" town="Millbrook">
    <waypoints>
      <position x="919.125" y="-205.25" z="3.094"/>
      <position x="911.125" y="-205.25" z="3.045"/>
      <position x="903.125" y="-205.25" z="3.013"/>
      <position x="895.125" y="-205.25" z="3.001"/>
      <position x="881.625" y="-218.75" z="3.003"/>
      <position x="881.625" y="-226.75" z="3.05"/>
      <position x="881.625" y="-235.75" z="3.192"/>
      <position x="881.625" y="-243.75" z="3.387"/>
      <position x="881.625" y="-251.75" z="3.639"/>
    </waypoints>
    <scenarios>
      <scenario name="VehicleTurningRoutePedestrian_1" type="VehicleTurningRoutePedestrian">
        <trigger_point x="912.125" y="-205.25" z="3.05" yaw="180"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="40" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="79" sun_azimuth_angle="289" sun_altitude_angle="-90"/>
      <weather route_percentage="100" cloudiness="40" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="79" sun_azimuth_angle="289" sun_altitude_angle="-90"/>
    </weathers>
  </route>
  <route id="MergerIntoSlowTraffic.1" town="Millbrook">
    <waypoints>
      <position x="890" y="294.75" z="0.022"/>
      <position x="884" y="294.75" z="0.014"/>
      <position x="879" y="294.75" z="0.009"/>
      <position x="869" y="291.25" z="0.002"/>
      <position x="861" y="291.25" z="0"/>
      <position x="779.125" y="285.184" z="0"/>
      <position x="771.144" y="284.626" z="0.003"/>
      <position x="762.166" y="283.997" z="0.014"/>
      <position x="754.186" y="283.439" z="0.028"/>
      <position x="746.205" y="282.88" z="0.047"/>
    </waypoints>
    <scenarios>
      <scenario name="MergerIntoSlowTraffic_1" type="MergerIntoSlowTraffic">
        <trigger_point x="888" y="294.75" z="0.019" yaw="180"/>
        <flow_speed value="9"/>
        <source_dist_interval from="16" to="40"/>
        <start_actor_flow x="916" y="291.25" z="0.076"/>
        <end_actor_flow x="765.159" y="284.207" z="0.01"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="100" precipitation="60" precipitation_deposits="54" wetness="0" wind_intensity="60" fog_density="2" sun_azimuth_angle="76" sun_altitude_angle="90"/>
      <weather route_percentage="100" cloudiness="100" precipitation="60" precipitation_deposits="54" wetness="0" wind_intensity="60" fog_density="2" sun_azimuth_angle="76" sun_altitude_angle="90"/>
    </weathers>
  </route>
  <route id="Accident.1" town="Millbrook">
    <waypoints>
      <position x="-118.748" y="-891.25" z="10.567"/>
      <position x="-108.748" y="-891.25" z="10.493"/>
      <position x="-98.748" y="-891.25" z="10.421"/>
      <position x="-88.748" y="-891.25" z="10.349"/>
      <position x="-78.748" y="-891.25" z="10.279"/>
      <position x="-68.748" y="-891.25" z="10.21"/>
      <position x="-59.748" y="-891.25" z="10.149"/>
      <position x="-49.748" y="-891.25" z="10.082"/>
      <position x="-39.748" y="-891.25" z="10.017"/>
      <position x="-29.748" y="-891.25" z="9.953"/>
      <position x="-19.748" y="-891.25" z="9.891"/>
      <position x="-9.748" y="-891.25" z="9.83"/>
    </waypoints>
    <scenarios>
      <scenario name="Accident_1" type="Accident">
        <trigger_point x="-104.748" y="-891.25" z="10.464" yaw="0"/>
        <distance value="45"/>
        <direction value="right"/>
        <speed value="57"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="40" precipitation="0" precipitation_deposits="50" wetness="0" wind_intensity="10" fog_density="2" sun_azimuth_angle="291" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="40" precipitation="0" precipitation_deposits="50" wetness="0" wind_intensity="10" fog_density="2" sun_azimuth_angle="291" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="ParkedObstacle.1" town="Millbrook">
    <waypoints>
      <position x="1791.25" y="-1.902" z="13.699"/>
      <position x="1791.25" y="8.098" z="13.616"/>
      <position x="1791.25" y="17.098" z="13.539"/>
      <position x="1791.25" y="27.098" z="13.45"/>
      <position x="1791.25" y="37.098" z="13.357"/>
      <position x="1791.167" y="46.097" z="13.269"/>
      <position x="1790.727" y="56.087" z="13.167"/>
      <position x="1789.895" y="66.051" z="13.062"/>
      <position x="1788.799" y="74.984" z="12.964"/>
      <position x="1787.205" y="84.855" z="12.852"/>
      <position x="1785.439" y="93.679" z="12.749"/>
      <position x="1783.112" y="103.404" z="12.632"/>
      <position x="1780.4" y="113.028" z="12.511"/>
      <position x="1777.628" y="121.59" z="12.4"/>
      <position x="1774.189" y="130.98" z="12.275"/>
    </waypoints>
    <scenarios>
      <scenario name="ParkedObstacle_1" type="ParkedObstacle">
        <trigger_point x="1791.25" y="10.098" z="13.599" yaw="90"/>
        <distance value="45"/>
        <direction value="right"/>
        <speed value="54"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="40" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="10" sun_azimuth_angle="356" sun_altitude_angle="15"/>
      <weather route_percentage="100" cloudiness="40" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="10" sun_azimuth_angle="356" sun_altitude_angle="15"/>
    </weathers>
  </route>
  <route id="ParkedObstacleTwoWays.1" town="Millbrook">
    <waypoints>
      <position x="1370.79" y="151.75" z="14.535"/>
      <position x="1380.79" y="151.75" z="14.288"/>
      <position x="1389.79" y="151.75" z="14.059"/>
      <position x="1399.79" y="151.75" z="13.797"/>
      <position x="1408.79" y="151.75" z="13.556"/>
      <position x="1418.79" y="151.75" z="13.283"/>
      <position x="1427.778" y="151.371" z="13.039"/>
      <position x="1437.649" y="149.816" z="12.766"/>
      <position x="1446.312" y="147.393" z="12.518"/>
      <position x="1455.561" y="143.609" z="12.242"/>
      <position x="1463.434" y="139.256" z="11.993"/>
      <position x="1471.556" y="133.434" z="11.718"/>
      <position x="1478.214" y="127.386" z="11.472"/>
      <position x="1484.781" y="119.853" z="11.201"/>
    </waypoints>
    <scenarios>
      <scenario name="ParkedObstacleTwoWays_1" type="ParkedObstacleTwoWays">
        <trigger_point x="1382.79" y="151.75" z="14.238" yaw="0"/>
        <distance value="43"/>
        <frequency from="33" to="115"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="100" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="4" sun_azimuth_angle="138" sun_altitude_angle="15"/>
      <weather route_percentage="100" cloudiness="100" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="4" sun_azimuth_angle="138" sun_altitude_angle="15"/>
    </weathers>
  </route>
  <route id="VehicleOpensDoorTwoWays.1" town="Millbrook">
    <waypoints>
      <position x="658.375" y="-143.775" z="0.866"/>
      <position x="658.375" y="-134.775" z="0.805"/>
      <position x="658.375" y="-124.775" z="0.729"/>
      <position x="658.375" y="-115.775" z="0.654"/>
      <position x="658.375" y="-105.775" z="0.567"/>
      <position x="658.375" y="-96.775" z="0.487"/>
      <position x="658.375" y="-87.775" z="0.407"/>
      <position x="658.375" y="-77.775" z="0.321"/>
      <position x="658.375" y="-68.775" z="0.248"/>
      <position x="658.375" y="-59.775" z="0.181"/>
      <position x="658.375" y="-49.775" z="0.115"/>
      <position x="658.375" y="-40.775" z="0.067"/>
      <position x="658.375" y="-30.775" z="0.027"/>
      <position x="658.375" y="-21.775" z="0.006"/>
    </waypoints>
    <scenarios>
      <scenario name="VehicleOpensDoorTwoWays_1" type="VehicleOpensDoorTwoWays">
        <trigger_point x="658.375" y="-131.775" z="0.783" yaw="90"/>
        <distance value="51"/>
        <frequency from="30" to="88"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="60" precipitation="60" precipitation_deposits="54" wetness="0" wind_intensity="60" fog_density="10" sun_azimuth_angle="2" sun_altitude_angle="90"/>
      <weather route_percentage="100" cloudiness="60" precipitation="60" precipitation_deposits="54" wetness="0" wind_intensity="60" fog_density="10" sun_azimuth_angle="2" sun_altitude_angle="90"/>
    </weathers>
  </route>
  <route id="ParkingCrossingPedestrian.1" town="Millbrook">
    <waypoints>
      <position x="401.523" y="-401.625" z="2"/>
      <position x="391.523" y="-401.625" z="2"/>
      <position x="382.523" y="-401.625" z="2"/>
      <position x="372.523" y="-401.625" z="2"/>
      <position x="362.523" y="-401.625" z="2"/>
      <position x="353.523" y="-401.625" z="2"/>
      <position x="343.523" y="-401.625" z="2"/>
      <position x="333.523" y="-401.625" z="2"/>
      <position x="324.523" y="-401.625" z="2"/>
      <position x="314.523" y="-401.625" z="2"/>
      <position x="305.523" y="-401.625" z="2"/>
      <position x="295.523" y="-401.625" z="2"/>
      <position x="285.523" y="-401.625" z="2"/>
      <position x="276.523" y="-401.625" z="2"/>
      <position x="266.523" y="-401.625" z="2"/>
    </waypoints>
    <scenarios>
      <scenario name="ParkingCrossingPedestrian_1" type="ParkingCrossingPedestrian">
        <trigger_point x="387.523" y="-401.625" z="2" yaw="180"/>
        <distance value="45"/>
        <direction value="right"/>
        <crossing_angle value="15"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="100" precipitation="30" precipitation_deposits="50" wetness="50" wind_intensity="30" fog_density="84" sun_azimuth_angle="297" sun_altitude_angle="-90"/>
      <weather route_percentage="100" cloudiness="100" precipitation="30" precipitation_deposits="50" wetness="50" wind_intensity="30" fog_density="84" sun_azimuth_angle="297" sun_altitude_angle="-90"/>
    </weathers>
  </route>
  <route id="VanillaSignalizedTurnEncounterRedLight.1" town="Millbrook">
    <waypoints>
      <position x="438.25" y="-430.125" z="2.099"/>
      <position x="438.25" y="-422.125" z="2.026"/>
      <position x="438.25" y="-415.125" z="2.002"/>
      <position x="455.25" y="-398.375" z="2.001"/>
      <position x="464.25" y="-398.375" z="2.024"/>
      <position x="472.25" y="-398.375" z="2.075"/>
      <position x="480.25" y="-398.375" z="2.151"/>
      <position x="489.25" y="-398.375" z="2.264"/>
    </waypoints>
    <scenarios>
      <scenario name="VanillaSignalizedTurnEncounterRedLight_1" type="VanillaSignalizedTurnEncounterRedLight">
        <trigger_point x="438.25" y="-426.125" z="2.057" yaw="90"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="60" precipitation="30" precipitation_deposits="27" wetness="0" wind_intensity="30" fog_density="58" sun_azimuth_angle="258" sun_altitude_angle="-90"/>
      <weather route_percentage="100" cloudiness="60" precipitation="30" precipitation_deposits="27" wetness="0" wind_intensity="30" fog_density="58" sun_azimuth_angle="258" sun_altitude_angle="-90"/>
    </weathers>
  </route>
  <route id="HardBreakRoute.1" town="Millbrook">
    <waypoints>
      <position x="249.618" y="1.75" z="0"/>
      <position x="259.618" y="1.75" z="0"/>
      <position x="268.618" y="1.75" z="0"/>
      <position x="278.618" y="1.75" z="0"/>
      <position x="288.618" y="1.75" z="0"/>
      <position x="297.618" y="1.75" z="0"/>
      <position x="307.618" y="1.75" z="0"/>
      <position x="317.618" y="1.75" z="0"/>
      <position x="326.618" y="1.75" z="0"/>
      <position x="336.618" y="1.75" z="0"/>
      <position x="345.618" y="1.75" z="0"/>
      <position x="355.618" y="1.75" z="0"/>
      <position x="365.618" y="1.75" z="0"/>
      <position x="374.618" y="1.75" z="0"/>
      <position x="384.618" y="1.75" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="HardBreakRoute_1" type="HardBreakRoute">
        <trigger_point x="262.618" y="1.75" z="0" yaw="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="60" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="9" sun_azimuth_angle="314" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="60" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="9" sun_azimuth_angle="314" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="CrossingBicycleFlow.1" town="Millbrook">
    <waypoints>
      <position x="438.25" y="-250.75" z="0.202"/>
      <position x="438.25" y="-242.75" z="0.12"/>
      <position x="438.25" y="-234.75" z="0.058"/>
      <position x="438.25" y="-226.75" z="0.017"/>
      <position x="438.25" y="-218.75" z="0.001"/>
      <position x="455.25" y="-198.25" z="0"/>
      <position x="463.25" y="-198.25" z="0.006"/>
      <position x="470.25" y="-198.25" z="0.02"/>
      <position x="478.25" y="-198.25" z="0.043"/>
      <position x="486.25" y="-198.25" z="0.075"/>
    </waypoints>
    <scenarios>
      <scenario name="CrossingBicycleFlow_1" type="CrossingBicycleFlow">
        <trigger_point x="438.25" y="-244.75" z="0.138" yaw="90"/>
        <flow_speed value="9"/>
        <source_dist_interval from="11" to="26"/>
        <start_actor_flow x="471.25" y="-207.8" z="0.022"/>
        <end_actor_flow x="410.25" y="-207.8" z="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="40" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="5" sun_azimuth_angle="123" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="40" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="5" sun_azimuth_angle="123" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="VanillaNonSignalizedTurn.1" town="Millbrook">
    <waypoints>
      <position x="1501.75" y="-366.75" z="13.926"/>
      <position x="1501.75" y="-375.75" z="13.979"/>
      <position x="1501.75" y="-384.75" z="13.999"/>
      <position x="1484.75" y="-401.75" z="14"/>
      <position x="1475.75" y="-401.75" z="13.991"/>
      <position x="1467.75" y="-401.75" z="13.972"/>
      <position x="1458.75" y="-401.75" z="13.94"/>
      <position x="1449.75" y="-401.75" z="13.897"/>
    </waypoints>
    <scenarios>
      <scenario name="VanillaNonSignalizedTurn_1" type="VanillaNonSignalizedTurn">
        <trigger_point x="1501.75" y="-368.75" z="13.941" yaw="-90"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="40" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="3" sun_azimuth_angle="210" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="40" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="3" sun_azimuth_angle="210" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="VanillaNonSignalizedTurnEncounterStopsign.1" town="Millbrook">
    <waypoints>
      <position x="661.625" y="-367.875" z="4.872"/>
      <position x="661.625" y="-375.875" z="4.958"/>
      <position x="661.625" y="-384.875" z="4.998"/>
      <position x="675.125" y="-398.375" z="5.001"/>
      <position x="684.125" y="-398.375" z="5.033"/>
      <position x="692.125" y="-398.375" z="5.099"/>
      <position x="700.125" y="-398.375" z="5.201"/>
      <position x="709.125" y="-398.375" z="5.352"/>
    </waypoints>
    <scenarios>
      <scenario name="VanillaNonSignalizedTurnEncounterStopsign_1" type="VanillaNonSignalizedTurnEncounterStopsign">
        <trigger_point x="661.625" y="-371.875" z="4.92" yaw="-90"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="60" precipitation="30" precipitation_deposits="50" wetness="0" wind_intensity="30" fog_density="9" sun_azimuth_angle="39" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="60" precipitation="30" precipitation_deposits="50" wetness="0" wind_intensity="30" fog_density="9" sun_azimuth_angle="39" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="HighwayExit.1" town="Millbrook">
    <waypoints>
      <position x="889" y="294.75" z="0.021"/>
      <position x="883" y="294.75" z="0.013"/>
      <position x="878" y="294.75" z="0.008"/>
      <position x="868" y="291.25" z="0.002"/>
      <position x="861" y="291.25" z="0"/>
      <position x="779.125" y="285.184" z="0"/>
      <position x="770.147" y="284.556" z="0.004"/>
      <position x="762.166" y="283.997" z="0.014"/>
      <position x="754.186" y="283.439" z="0.028"/>
      <position x="745.208" y="282.81" z="0.05"/>
    </waypoints>
    <scenarios>
      <scenario name="HighwayExit_1" type="HighwayExit">
        <trigger_point x="884" y="294.75" z="0.014" yaw="180"/>
        <flow_speed value="11"/>
        <source_dist_interval from="19" to="38"/>
        <start_actor_flow x="914" y="291.25" z="0.071"/>
        <end_actor_flow x="765" y="291.25" z="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="100" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="6" sun_azimuth_angle="45" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="100" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="6" sun_azimuth_angle="45" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="HighwayCutIn.1" town="Millbrook">
    <waypoints>
      <position x="128" y="291.25" z="0"/>
      <position x="119" y="291.25" z="0"/>
      <position x="110" y="291.25" z="0"/>
      <position x="101" y="291.25" z="0"/>
      <position x="19" y="291.25" z="0"/>
      <position x="10" y="291.25" z="0.004"/>
      <position x="2" y="291.25" z="0.013"/>
      <position x="-7" y="291.25" z="0.03"/>
      <position x="-16" y="291.25" z="0.053"/>
    </waypoints>
    <scenarios>
      <scenario name="HighwayCutIn_1" type="HighwayCutIn">
        <trigger_point x="122" y="291.25" z="0" yaw="180"/>
        <other_actor_location x="104.915" y="285.025" z="0.001"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="60" precipitation="60" precipitation_deposits="54" wetness="0" wind_intensity="60" fog_density="59" sun_azimuth_angle="100" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="60" precipitation="60" precipitation_deposits="54" wetness="0" wind_intensity="60" fog_density="59" sun_azimuth_angle="100" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="DynamicObjectCrossing.1" town="Millbrook">
    <waypoints>
      <position x="1101.625" y="-477.409" z="11.558"/>
      <position x="1101.625" y="-487.409" z="11.996"/>
      <position x="1101.625" y="-496.409" z="12.41"/>
      <position x="1101.625" y="-506.409" z="12.881"/>
      <position x="1101.625" y="-516.409" z="13.356"/>
      <position x="1101.625" y="-525.409" z="13.777"/>
      <position x="1101.625" y="-535.409" z="14.227"/>
      <position x="1101.625" y="-545.409" z="14.648"/>
      <position x="1101.625" y="-554.409" z="14.995"/>
      <position x="1101.625" y="-564.409" z="15.335"/>
      <position x="1101.434" y="-573.402" z="15.587"/>
      <position x="1098.821" y="-583.011" z="15.798"/>
      <position x="1093.346" y="-591.328" z="15.938"/>
      <position x="1086.419" y="-597.028" z="15.996"/>
      <position x="1077.2" y="-600.793" z="15.993"/>
    </waypoints>
    <scenarios>
      <scenario name="DynamicObjectCrossing_1" type="DynamicObjectCrossing">
        <trigger_point x="1101.625" y="-489.409" z="12.086" yaw="-90"/>
        <distance value="42"/>
        <direction value="right"/>
        <crossing_angle value="4"/>
        <blocker_model value="static.prop.advertisement"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="40" precipitation="0" precipitation_deposits="50" wetness="0" wind_intensity="10" fog_density="8" sun_azimuth_angle="233" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="40" precipitation="0" precipitation_deposits="50" wetness="0" wind_intensity="10" fog_density="8" sun_azimuth_angle="233" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="YieldToEmergencyVehicle.1" town="Millbrook">
    <waypoints>
      <position x="1116.484" y="-891.25" z="9.012"/>
      <position x="1126.484" y="-891.25" z="9.02"/>
      <position x="1136.484" y="-891.25" z="9.029"/>
      <position x="1146.484" y="-891.25" z="9.041"/>
      <position x="1156.484" y="-891.25" z="9.053"/>
      <position x="1166.484" y="-891.25" z="9.068"/>
      <position x="1175.484" y="-891.25" z="9.082"/>
      <position x="1185.484" y="-891.25" z="9.1"/>
      <position x="1195.484" y="-891.25" z="9.119"/>
      <position x="1205.484" y="-891.25" z="9.14"/>
      <position x="1215.484" y="-891.25" z="9.162"/>
      <position x="1225.484" y="-891.25" z="9.186"/>
    </waypoints>
    <scenarios>
      <scenario name="YieldToEmergencyVehicle_1" type="YieldToEmergencyVehicle">
        <trigger_point x="1126.484" y="-891.25" z="9.02" yaw="0"/>
        <distance value="27"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="100" precipitation="60" precipitation_deposits="54" wetness="54" wind_intensity="60" fog_density="63" sun_azimuth_angle="156" sun_altitude_angle="-90"/>
      <weather route_percentage="100" cloudiness="100" precipitation="60" precipitation_deposits="54" wetness="54" wind_intensity="60" fog_density="63" sun_azimuth_angle="156" sun_altitude_angle="-90"/>
    </weathers>
  </route>
  <route id="ControlLoss.1" town="Millbrook">
    <waypoints>
      <position x="1296.167" y="294.75" z="3.711"/>
      <position x="1286.167" y="294.75" z="3.566"/>
      <position x="1277.167" y="294.75" z="3.437"/>
      <position x="1267.167" y="294.75" z="3.295"/>
      <position x="1257.167" y="294.75" z="3.155"/>
      <position x="1248.167" y="294.75" z="3.031"/>
      <position x="1238.167" y="294.75" z="2.895"/>
      <position x="1228.167" y="294.75" z="2.761"/>
      <position x="1219.167" y="294.75" z="2.642"/>
      <position x="1209.167" y="294.75" z="2.512"/>
      <position x="1200.167" y="294.75" z="2.398"/>
      <position x="1190.167" y="294.75" z="2.273"/>
      <position x="1180.167" y="294.75" z="2.15"/>
      <position x="1171.167" y="294.75" z="2.042"/>
      <position x="1161.167" y="294.75" z="1.924"/>
    </waypoints>
    <scenarios>
      <scenario name="ControlLoss_1" type="ControlLoss">
        <trigger_point x="1282.167" y="294.75" z="3.508" yaw="180"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="60" precipitation="30" precipitation_deposits="50" wetness="50" wind_intensity="30" fog_density="70" sun_azimuth_angle="30" sun_altitude_angle="-90"/>
      <weather route_percentage="100" cloudiness="60" precipitation="30" precipitation_deposits="50" wetness="50" wind_intensity="30" fog_density="70" sun_azimuth_angle="30" sun_altitude_angle="-90"/>
    </weathers>
  </route>
  <route id="InterurbanActorFlow.1" town="Millbrook">
    <waypoints>
      <position x="888" y="294.75" z="0.019"/>
      <position x="882" y="294.75" z="0.012"/>
      <position x="877" y="294.75" z="0.007"/>
      <position x="867" y="291.25" z="0.001"/>
      <position x="861" y="291.25" z="0"/>
      <position x="779.125" y="285.184" z="0"/>
      <position x="770.147" y="284.556" z="0.004"/>
      <position x="762.166" y="283.997" z="0.014"/>
      <position x="753.188" y="283.369" z="0.03"/>
      <position x="744.21" y="282.74" z="0.052"/>
    </waypoints>
    <scenarios>
      <scenario name="InterurbanActorFlow_1" type="InterurbanActorFlow">
        <trigger_point x="884" y="294.75" z="0.014" yaw="180"/>
        <flow_speed value="19"/>
        <source_dist_interval from="52" to="79"/>
        <start_actor_flow x="911" y="291.25" z="0.064"/>
        <end_actor_flow x="765" y="291.25" z="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="5" precipitation="0" precipitation_deposits="50" wetness="0" wind_intensity="10" fog_density="57" sun_azimuth_angle="320" sun_altitude_angle="70"/>
      <weather route_percentage="100" cloudiness="5" precipitation="0" precipitation_deposits="50" wetness="0" wind_intensity="10" fog_density="57" sun_azimuth_angle="320" sun_altitude_angle="70"/>
    </weathers>
  </route>
  <route id="PedestrianCrossing.1" town="Millbrook">
    <waypoints>
      <position x="881.625" y="-155.25" z="2.861"/>
      <position x="881.625" y="-164.25" z="2.936"/>
      <position x="881.625" y="-172.25" z="2.979"/>
      <position x="881.625" y="-181.25" z="2.999"/>
      <position x="895.125" y="-194.75" z="3.001"/>
      <position x="903.125" y="-194.75" z="3.013"/>
      <position x="912.125" y="-194.75" z="3.05"/>
      <position x="920.125" y="-194.75" z="3.101"/>
      <position x="928.125" y="-194.75" z="3.167"/>
    </waypoints>
    <scenarios>
      <scenario name="PedestrianCrossing_1" type="PedestrianCrossing">
        <trigger_point x="881.625" y="-158.25" z="2.888" yaw="-90"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="5" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="70" sun_azimuth_angle="192" sun_altitude_angle="-90"/>
      <weather route_percentage="100" cloudiness="5" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="70" sun_azimuth_angle="192" sun_altitude_angle="-90"/>
    </weathers>
  </route>
  <route id="SignalizedJunctionRightTurn.1" town="Millbrook">
    <waypoints>
      <position x="42.125" y="-205.25" z="0"/>
      <position x="33.125" y="-205.25" z="0"/>
      <position x="24.125" y="-205.25" z="0"/>
      <position x="15.125" y="-205.25" z="0"/>
      <position x="1.625" y="-218.75" z="0.001"/>
      <position x="1.625" y="-226.75" z="0.025"/>
      <position x="1.625" y="-233.75" z="0.078"/>
      <position x="1.625" y="-241.75" z="0.167"/>
      <position x="1.625" y="-249.75" z="0.285"/>
    </waypoints>
    <scenarios>
      <scenario name="SignalizedJunctionRightTurn_1" type="SignalizedJunctionRightTurn">
        <trigger_point x="36.125" y="-205.25" z="0" yaw="180"/>
        <flow_speed value="8"/>
        <source_dist_interval from="21" to="31"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="60" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="10" sun_azimuth_angle="219" sun_altitude_angle="90"/>
      <weather route_percentage="100" cloudiness="60" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="10" sun_azimuth_angle="219" sun_altitude_angle="90"/>
    </weathers>
  </route>
  <route id="InterurbanAdvancedActorFlow.1" town="Millbrook">
    <waypoints>
      <position x="127.892" y="283.98" z="0.032"/>
      <position x="118.901" y="284.389" z="0.015"/>
      <position x="109.91" y="284.798" z="0.004"/>
      <position x="100.92" y="285.206" z="0"/>
      <position x="19" y="291.25" z="0"/>
      <position x="9" y="294.75" z="0.005"/>
      <position x="0" y="294.75" z="0.017"/>
      <position x="-9" y="294.75" z="0.035"/>
      <position x="-18" y="294.75" z="0.059"/>
      <position x="-27" y="294.75" z="0.09"/>
    </waypoints>
    <scenarios>
      <scenario name="InterurbanAdvancedActorFlow_1" type="InterurbanAdvancedActorFlow">
        <trigger_point x="121.898" y="284.253" z="0.02" yaw="177.397"/>
        <flow_speed value="18"/>
        <source_dist_interval from="42" to="94"/>
        <start_actor_flow x="132" y="291.25" z="0"/>
        <end_actor_flow x="0" y="291.25" z="0.017"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="40" precipitation="30" precipitation_deposits="50" wetness="0" wind_intensity="30" fog_density="7" sun_azimuth_angle="207" sun_altitude_angle="15"/>
      <weather route_percentage="100" cloudiness="40" precipitation="30" precipitation_deposits="50" wetness="0" wind_intensity="30" fog_density="7" sun_azimuth_angle="207" sun_altitude_angle="15"/>
    </weathers>
  </route>
  <route id="SignalizedJunctionLeftTurn.1" town="Millbrook">
    <waypoints>
      <position x="441.75" y="-358.875" z="1.862"/>
      <position x="441.75" y="-367.875" z="1.936"/>
      <position x="441.75" y="-375.875" z="1.979"/>
      <position x="441.75" y="-384.875" z="1.999"/>
      <position x="424.75" y="-401.625" z="2"/>
      <position x="416.75" y="-401.625" z="2"/>
      <position x="407.75" y="-401.625" z="2"/>
      <position x="399.75" y="-401.625" z="2"/>
      <position x="391.75" y="-401.625" z="2"/>
    </waypoints>
    <scenarios>
      <scenario name="SignalizedJunctionLeftTurn_1" type="SignalizedJunctionLeftTurn">
        <trigger_point x="441.75" y="-365.875" z="1.921" yaw="-90"/>
        <flow_speed value="12"/>
        <source_dist_interval from="19" to="27"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="100" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="6" sun_azimuth_angle="82" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="100" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="6" sun_azimuth_angle="82" sun_altitude_angle="45"/>
    </weathers>
  </route>
</routes>
