"""The ids of Gymnasium's classic control tasks."""

from mjxshift.tasks.registry import Entry

_HERE = "mjxshift.tasks.classic"

TASKS = {
    "CartPole-v1": Entry(f"{_HERE}.cartpole:CartPole"),
    "Pendulum-v1": Entry(f"{_HERE}.pendulum:Pendulum"),
    "Acrobot-v1": Entry(f"{_HERE}.acrobot:Acrobot"),
    "MountainCar-v0": Entry(f"{_HERE}.mountain_car:MountainCar"),
    "MountainCarContinuous-v0": Entry(f"{_HERE}.mountain_car:MountainCarContinuous"),
}
