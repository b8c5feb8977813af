"""The ids of Playground 0.2's environments."""

from mjxshift.tasks.registry import Entry

ROBOTS = """
    ApolloJoystickFlatTerrain BarkourJoystick BerkeleyHumanoidJoystickFlatTerrain
    BerkeleyHumanoidJoystickRoughTerrain G1JoystickFlatTerrain G1JoystickRoughTerrain
    Go1JoystickFlatTerrain Go1JoystickRoughTerrain Go1Getup Go1Handstand Go1Footstand
    H1InplaceGaitTracking H1JoystickGaitTracking Op3Joystick SpotFlatTerrainJoystick SpotGetup
    SpotJoystickGaitTracking T1JoystickFlatTerrain T1JoystickRoughTerrain
    AlohaHandOver AlohaSinglePegInsertion PandaPickCube PandaPickCubeOrientation
    PandaPickCubeCartesian PandaOpenCabinet PandaRobotiqPushCube LeapCubeReorient
    LeapCubeRotateZAxis AeroCubeRotateZAxis
""".split()  # noqa: SIM905
CONTROL_SUITE = """
    AcrobotSwingup AcrobotSwingupSparse BallInCup CartpoleBalance CartpoleBalanceSparse
    CartpoleSwingup CartpoleSwingupSparse CheetahRun FingerSpin FingerTurnEasy FingerTurnHard
    FishSwim HopperHop HopperStand HumanoidStand HumanoidWalk HumanoidRun PendulumSwingup PointMass
    ReacherEasy ReacherHard SwimmerSwimmer6 WalkerRun WalkerStand WalkerWalk
""".split()  # noqa: SIM905

TASKS = {
    f"playground:{name}": Entry(
        "mjxshift.tasks.playground.stock:stock_task",
        {"environment": name},
        extra="playground",
        nested=True,
    )
    for name in (*ROBOTS, *CONTROL_SUITE)
}
