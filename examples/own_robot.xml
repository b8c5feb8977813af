<!-- A robot that balances on two wheels, for own_robot.py. It weighs 2.4 kg and faces along x. -->
<mujoco model="balancer">
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0" armature="0.0005" damping="0.001"/>
    <!-- Only the wheels touch the floor, since an episode ends before the body would. -->
    <geom contype="0" conaffinity="0"/>
    <motor gear="0.5" ctrlrange="-1 1"/>
  </default>
  <worldbody>
    <light pos="0 0 3" directional="true"/>
    <geom name="floor" type="plane" size="20 20 1" contype="1"/>
    <body name="chassis" pos="0 0 0.06">
      <freejoint/>
      <geom type="box" pos="0 0 0.12" size="0.03 0.06 0.1" mass="2"/>
      <site name="imu" pos="0 0 0.1"/>
      <body name="left_wheel" pos="0 0.12 0">
        <joint name="left"/>
        <geom size="0.06" mass="0.2" conaffinity="1"/>
      </body>
      <body name="right_wheel" pos="0 -0.12 0">
        <joint name="right"/>
        <geom size="0.06" mass="0.2" conaffinity="1"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor name="left" joint="left"/>
    <motor name="right" joint="right"/>
  </actuator>
  <sensor>
    <gyro name="gyro" site="imu"/>
    <framexaxis name="forward" objtype="site" objname="imu"/>
  </sensor>
</mujoco>
