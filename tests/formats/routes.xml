<routes>
  <route id="007" town="Millbrook">
    <waypoints>
      <position x="300" y="-194.75" z="0"/>
      <position x="441.75" y="-300" z="1"/>
    </waypoints>
    <scenarios>
      <scenario name="Flow_1" type="EnterActorFlow">
        <trigger_point x="441.75" y="-250" z="0.5" yaw="-90"/>
        <direction value="left"/>
        <flow_speed value="12"/>
        <source_dist_interval from="20" to="50"/>
        <start_actor_flow x="400" y="-201.75" z="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" fog_density="10" sun_altitude_angle="45"/>
      <weather route_percentage="100" fog_density="30" sun_altitude_angle="45"/>
    </weathers>
  </route>
</routes>
