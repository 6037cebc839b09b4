<routes>
  <route id="1" town="Millbrook">
    <waypoints>
      <position x="250" y="1.75" z="0"/>
      <position x="260" y="1.75" z="0"/>
    </waypoints>
  </route>
</routes>
