<routes>
  <route id="VanillaNonSignalizedTurnEncounterStopsign.1" town="Millbrook">
    <waypoints>
      <position x="850.75" y="-598.375" z="13.911"/>
      <position x="857.75" y="-598.375" z="13.973"/>
      <position x="864.75" y="-598.375" z="13.998"/>
      <position x="881.75" y="-615.125" z="14"/>
      <position x="881.75" y="-624.125" z="13.989"/>
      <position x="881.75" y="-632.125" z="13.967"/>
      <position x="881.75" y="-641.125" z="13.927"/>
      <position x="881.75" y="-650.125" z="13.872"/>
    </waypoints>
    <scenarios>
      <scenario name="VanillaNonSignalizedTurnEncounterStopsign_1" type="VanillaNonSignalizedTurnEncounterStopsign">
        <trigger_point x="853.75" y="-598.375" z="13.942" yaw="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="60" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="5" sun_azimuth_angle="174" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="60" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="5" sun_azimuth_angle="174" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="ParkedObstacleTwoWays.1" town="Millbrook">
    <waypoints>
      <position x="1010.677" y="-748.25" z="10.119"/>
      <position x="1020.677" y="-748.25" z="9.857"/>
      <position x="1029.677" y="-748.25" z="9.619"/>
      <position x="1039.677" y="-748.25" z="9.355"/>
      <position x="1049.677" y="-748.25" z="9.092"/>
      <position x="1058.677" y="-748.25" z="8.856"/>
      <position x="1068.677" y="-748.25" z="8.596"/>
      <position x="1078.677" y="-748.25" z="8.338"/>
      <position x="1087.677" y="-748.25" z="8.109"/>
      <position x="1097.677" y="-748.25" z="7.859"/>
      <position x="1106.677" y="-748.25" z="7.638"/>
      <position x="1116.677" y="-748.25" z="7.399"/>
      <position x="1126.677" y="-748.25" z="7.166"/>
      <position x="1135.677" y="-748.25" z="6.962"/>
      <position x="1145.677" y="-748.25" z="6.744"/>
    </waypoints>
    <scenarios>
      <scenario name="ParkedObstacleTwoWays_1" type="ParkedObstacleTwoWays">
        <trigger_point x="1022.677" y="-748.25" z="9.804" yaw="0"/>
        <distance value="43"/>
        <frequency from="42" to="117"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="100" precipitation="60" precipitation_deposits="54" wetness="54" wind_intensity="60" fog_density="66" sun_azimuth_angle="43" sun_altitude_angle="-90"/>
      <weather route_percentage="100" cloudiness="100" precipitation="60" precipitation_deposits="54" wetness="54" wind_intensity="60" fog_density="66" sun_azimuth_angle="43" sun_altitude_angle="-90"/>
    </weathers>
  </route>
  <route id="SignalizedJunctionLeftTurn.1" town="Millbrook">
    <waypoints>
      <position x="395.75" y="1.75" z="0"/>
      <position x="405.75" y="1.75" z="0"/>
      <position x="414.75" y="1.75" z="0"/>
      <position x="424.75" y="1.75" z="0"/>
      <position x="441.75" y="-15.25" z="0"/>
      <position x="441.75" y="-23.25" z="0"/>
      <position x="441.75" y="-31.25" z="0"/>
      <position x="441.75" y="-39.25" z="0"/>
      <position x="441.75" y="-47.25" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="SignalizedJunctionLeftTurn_1" type="SignalizedJunctionLeftTurn">
        <trigger_point x="400.75" y="1.75" z="0" yaw="0"/>
        <flow_speed value="8"/>
        <source_dist_interval from="24" to="27"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="5" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="87" sun_azimuth_angle="128" sun_altitude_angle="-90"/>
      <weather route_percentage="100" cloudiness="5" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="87" sun_azimuth_angle="128" sun_altitude_angle="-90"/>
    </weathers>
  </route>
  <route id="DynamicObjectCrossing.1" town="Millbrook">
    <waypoints>
      <position x="1.625" y="-263.992" z="0.557"/>
      <position x="1.625" y="-273.992" z="0.783"/>
      <position x="1.625" y="-283.992" z="1.03"/>
      <position x="1.625" y="-293.992" z="1.291"/>
      <position x="1.625" y="-303.992" z="1.558"/>
      <position x="1.625" y="-313.992" z="1.824"/>
      <position x="1.625" y="-323.992" z="2.08"/>
      <position x="1.625" y="-333.992" z="2.319"/>
      <position x="1.625" y="-343.992" z="2.533"/>
      <position x="1.625" y="-353.992" z="2.717"/>
      <position x="1.625" y="-363.992" z="2.861"/>
      <position x="1.625" y="-373.992" z="2.956"/>
    </waypoints>
    <scenarios>
      <scenario name="DynamicObjectCrossing_1" type="DynamicObjectCrossing">
        <trigger_point x="1.625" y="-275.992" z="0.831" yaw="-90"/>
        <distance value="41"/>
        <direction value="right"/>
        <crossing_angle value="13"/>
        <blocker_model value="static.prop.vendingmachine"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="60" precipitation="60" precipitation_deposits="54" wetness="0" wind_intensity="60" fog_density="7" sun_azimuth_angle="159" sun_altitude_angle="45"/>
      <weather route_percentage="100" cloudiness="60" precipitation="60" precipitation_deposits="54" wetness="0" wind_intensity="60" fog_density="7" sun_azimuth_angle="159" sun_altitude_angle="45"/>
    </weathers>
  </route>
  <route id="ParkingCutIn.1" town="Millbrook">
    <waypoints>
      <position x="72.183" y="-601.625" z="6.53"/>
      <position x="62.183" y="-601.625" z="6.336"/>
      <position x="53.198" y="-601.244" z="6.161"/>
      <position x="43.391" y="-599.344" z="5.965"/>
      <position x="34.023" y="-595.877" z="5.765"/>
      <position x="26.167" y="-591.502" z="5.584"/>
      <position x="18.291" y="-585.359" z="5.383"/>
      <position x="11.513" y="-578.022" z="5.182"/>
      <position x="6.491" y="-570.563" z="5.003"/>
      <position x="2.258" y="-561.516" z="4.806"/>
      <position x="-0.258" y="-552.884" z="4.633"/>
      <position x="-1.552" y="-542.979" z="4.446"/>
      <position x="-1.625" y="-532.98" z="4.261"/>
      <position x="-1.625" y="-523.98" z="4.1"/>
      <position x="-1.625" y="-513.98" z="3.93"/>
    </waypoints>
    <scenarios>
      <scenario name="ParkingCutIn_1" type="ParkingCutIn">
        <trigger_point x="60.183" y="-601.625" z="6.297" yaw="180"/>
        <direction value="right"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="100" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="60" sun_azimuth_angle="319" sun_altitude_angle="-90"/>
      <weather route_percentage="100" cloudiness="100" precipitation="0" precipitation_deposits="0" wetness="0" wind_intensity="10" fog_density="60" sun_azimuth_angle="319" sun_altitude_angle="-90"/>
    </weathers>
  </route>
  <route id="ConstructionObstacle.1" town="Millbrook">
    <waypoints>
      <position x="1519.407" y="291.25" z="7.253"/>
      <position x="1509.407" y="291.25" z="7.088"/>
      <position x="1500.407" y="291.25" z="6.94"/>
      <position x="1490.407" y="291.25" z="6.775"/>
      <position x="1480.407" y="291.25" z="6.611"/>
      <position x="1471.407" y="291.25" z="6.463"/>
      <position x="1461.407" y="291.25" z="6.299"/>
      <position x="1451.407" y="291.25" z="6.135"/>
      <position x="1442.407" y="291.25" z="5.989"/>
      <position x="1432.407" y="291.25" z="5.826"/>
      <position x="1423.407" y="291.25" z="5.681"/>
      <position x="1413.407" y="291.25" z="5.52"/>
      <position x="1403.407" y="291.25" z="5.359"/>
      <position x="1394.407" y="291.25" z="5.216"/>
      <position x="1384.407" y="291.25" z="5.057"/>
    </waypoints>
    <scenarios>
      <scenario name="ConstructionObstacle_1" type="ConstructionObstacle">
        <trigger_point x="1507.407" y="291.25" z="7.055" yaw="180"/>
        <distance value="43"/>
        <direction value="right"/>
        <speed value="56"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="40" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="5" sun_azimuth_angle="303" sun_altitude_angle="90"/>
      <weather route_percentage="100" cloudiness="40" precipitation="0" precipitation_deposits="50" wetness="50" wind_intensity="10" fog_density="5" sun_azimuth_angle="303" sun_altitude_angle="90"/>
    </weathers>
  </route>
</routes>
