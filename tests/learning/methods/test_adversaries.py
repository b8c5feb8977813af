"""The methods with a learnt adversary, on games whose solutions differ from PPO's optimum."""

import dataclasses
import warnings

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mjxshift
from mjxshift.learning.on_policy import Samples
from tests.learning.toys import Aim, hosted_slider
from tests.toys import shift

QUICK = {"steps": 150_000, "num_envs": 64, "unroll": 8, "minibatches": 2, "optimizer": "adam"}
QUICK |= {"width": 16, "depth": 1, "learning_rate": 0.02}
ALWAYS = {"adversary_every": 1, "adversary_ramp": 0, "undisturbed": 0}
# The best move flips with the sign of the policy's slope, so at a quick pace the two go in circles.
SETTLING = ALWAYS | {"steps": 600_000, "learning_rate": 0.005, "adversary_entropy": 0.03}

PUCK = """
<mujoco>
  <option timestep="0.1" gravity="0 0 0"/>
  <worldbody>
    <body name="torso">
      <joint type="slide" axis="1 0 0"/> <joint type="slide" axis="0 0 1"/>
      <geom size="0.1" mass="2" contype="0"/>
    </body>
    <body name="cart" pos="0 1 0">
      <joint type="slide" axis="0 1 0"/> <geom size="0.1" mass="4" contype="0"/>
    </body>
    <body name="post" pos="0 2 0"> <geom size="0.1" contype="0"/> </body>
  </worldbody>
</mujoco>
"""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Drift(mjxshift.Task):
    """The action guesses a resting puck's velocity in x and z after 0.1 s.

    Going right and down pays so much that an adversary pushes left and up with all its force.
    """

    max_episode_steps: int = 1

    def make_model(self):
        return mujoco.MjModel.from_xml_string(PUCK)

    def action_space(self, mj_model):
        return gymnasium.spaces.Box(-1, 1, (2,))

    def step(self, scene, action, physics):
        after = physics.step(scene)
        velocity = after.data.qvel[:2]
        reward = 5 * (velocity[0] - velocity[1]) - jnp.square(action - velocity).sum()
        return after, mjxshift.Outcome(reward, True)

    def observe(self, scene):
        return scene.data.qvel


@dataclasses.dataclass(frozen=True, kw_only=True)
class Side(mjxshift.Task):
    """The action repeats an observation of -0.5 or 0.5, at the cost of its squared error."""

    max_episode_steps: int = 1

    def variables(self):
        return {"side": np.zeros(1)}

    def action_space(self, mj_model):
        return gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, scene, key, start, physics):
        return scene.with_data(side=jax.random.bernoulli(key, shape=(1,)) - 0.5)

    def step(self, scene, action, physics):
        return scene, mjxshift.Outcome(-jnp.square(action - scene.data["side"]).sum(), True)

    def observe(self, scene):
        return scene.data["side"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Wager(mjxshift.Task):
    """The first action is a stake, which wins by as much as the second exceeds 0.55.

    The second also earns itself, so the policy plays 1 and the adversary -1. Its mean is then
    1 - 2 alpha, and it would be 1 - alpha against one that has learnt nothing.
    """

    max_episode_steps: int = 2
    discrete: bool = False

    def variables(self):
        return {"stake": np.zeros(())}

    def action_space(self, mj_model):
        return gymnasium.spaces.Discrete(2) if self.discrete else gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, scene, key, start, physics):
        return scene

    def step(self, scene, action, physics):
        played = 2.0 * action - 1 if self.discrete else action[0]
        reward = scene.t * (played + scene.data["stake"] * (played - 0.55) / 2)
        return scene.with_data(stake=played), mjxshift.Outcome(reward, scene.t == 1)

    def observe(self, scene):
        return jnp.stack([scene.t, scene.data["stake"]])


def trained(task, algo, **settings):
    return mjxshift.train(task, algo, **QUICK | settings).policy


def first_action(policy, *obs):
    return np.asarray(policy.act(np.float32(obs), policy.start(jax.random.key(0)), None)[0])


def slope(policy):
    return (first_action(policy, 0.5) - first_action(policy, -0.5)).item()


@pytest.mark.slow
def test_rarl_expects_the_worst_push():
    # 10 N for 0.1 s on 2 kg.
    robust = trained(Drift, "rarl", force=10, duty=1, burst=1, **ALWAYS)
    np.testing.assert_allclose(first_action(robust, 0, 0, 0), [-0.5, 0.5], atol=0.07)
    np.testing.assert_allclose(first_action(trained(Drift, "ppo"), 0, 0, 0), 0, atol=0.07)


def test_rarl_s_forces_act_at_once_for_one_step_and_add_to_the_user_s():
    wind = shift("dynamics", "push", interval=1, duration=1, force=2, direction=[1, 0, 0])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        rarl = mjxshift.learner(Drift, "rarl", [wind], body=["torso", "cart"], engine="mujoco")
    assert rarl.settings.force == 6
    step = jax.jit(lambda episode, forces: rarl.step(None, episode, (jnp.zeros(2), forces)))
    episode = jax.jit(rarl.env.reset)(jax.random.key(0))
    episode = step(episode, np.float32([4, -6, 8]))
    np.testing.assert_allclose(episode.obs, [0.3, -0.3, 0.2], atol=1e-6)
    np.testing.assert_allclose(
        step(episode, np.float32([0, 2, 0])).obs, [0.4, -0.2, 0.2], atol=1e-6
    )


def test_rarl_pushes_in_bursts_in_the_disturbed_lanes():
    settings = {"force": 5, "duty": 0.3, "burst": 4, "adversary_ramp": 0, "undisturbed": 0.5}
    rarl = mjxshift.learner(Drift, "rarl", **QUICK, **settings, engine="mujoco")

    @jax.jit
    def forces(key):
        state = rarl.new_state(key)[0].replace(extra=rarl.init_extra(key))
        noise = jax.vmap(lambda key: rarl.noise(key, (40,)), out_axes=1)(jax.random.split(key, 64))
        return jax.vmap(lambda row: rarl.act(state, jnp.zeros((64, 3)), (), row)[0][1])(noise)

    bursts = np.reshape(forces(jax.random.key(0)), (10, 4, 64, 2))
    assert (bursts == bursts[:, :1]).all()
    assert not bursts[:, :, :32].any()
    assert np.abs(bursts).max() == 5
    assert bursts[:, :, 32:].any(-1).mean() == pytest.approx(0.3, abs=0.08)


@pytest.mark.slow
def test_atla_ignores_what_the_adversary_can_reverse():
    assert slope(trained(Side, "ppo", depth=0)) == pytest.approx(1, abs=0.1)
    # Noise of this size, from an adversary that had learnt nothing, would leave a slope of 0.6.
    assert slope(trained(Side, "atla", depth=0, eps=0.75, **SETTLING)) == pytest.approx(0, abs=0.1)


@pytest.mark.slow
def test_atla_sa_gives_up_return_for_a_steady_action():
    # The adversary is too weak to hide the side, so this is the regulariser's doing.
    steady = trained(Side, "atla_sa", eps=0.05, sa_weight=1e4, depth=0, recurrent=None)
    assert slope(steady) == pytest.approx(0, abs=0.1)


@pytest.mark.slow
def test_atla_sa_with_its_lstm_ignores_what_the_adversary_can_reverse():
    policy = trained(Side, "atla_sa", eps=0.75, memory_size=4, sa_samples=16, **SETTLING)
    assert slope(policy) == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize(("unit", "scaled_eps"), [("raw", [0.05, 0.2]), ("std", [0.1, 0.1])])
def test_the_regulariser_of_a_linear_policy_is_that_of_the_worst_corner(unit, scaled_eps):
    settings = {"eps": 0.1, "eps_unit": unit, "depth": 0, "recurrent": None, "optimizer": "adam"}
    sa = mjxshift.learner(Aim, "atla_sa", **settings, **ALWAYS)

    @jax.jit
    def regulariser(key):
        state = sa.new_state(key)[0]
        state = state.replace(obs_moments=state.obs_moments.replace(variance=jnp.array([4, 0.25])))
        actor = {"layer0": {"kernel": jnp.array([[3.0, 0], [-2, 0]]), "bias": jnp.zeros(2)}}
        obs, zeros = jnp.ones((4, 2)), jnp.zeros(4)
        batch = Samples(obs, obs, (), zeros, obs, zeros, zeros, zeros)
        return sa.loss(state, state.params | {"actor": actor}, batch, key)[1]["sa_kl"]

    expected = 0.5 * (np.dot([3, 2], scaled_eps) / 0.6) ** 2
    assert regulariser(jax.random.key(0)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "settings", "stake"),
    [
        ("ppo", {}, 1),
        ("action_robust", {"form": "probabilistic", "alpha": 0.3}, -1),
        ("action_robust", {"form": "noisy", "alpha": 0.3}, -1),
        ("action_robust", {"alpha": 0.3, "task_kwargs": {"discrete": True}}, 0),
    ],
)
def test_action_robust_declines_a_wager_that_the_adversary_spoils(algo, settings, stake):
    policy = trained(Wager, algo, **settings, **(ALWAYS if settings else {}))
    assert first_action(policy, 0, 0) == pytest.approx(stake, abs=0.05)
    assert first_action(policy, 1, stake or -1) == pytest.approx(1, abs=0.05)


@pytest.mark.slow
def test_the_adversary_learns_at_its_turns_and_grows_in_the_disturbed_lanes():
    settings = {"adversary_every": 3, "adversary_ramp": 0.5, "undisturbed": 0.5}
    atla = mjxshift.learner(Side, "atla", **QUICK | {"steps": 8 * 512}, **settings)
    state, update, learnt = jax.jit(atla.init)(jax.random.key(0)), jax.jit(atla.update), []
    for strength in (0.25, 0.5, 0.75, 1, 1):
        np.testing.assert_allclose(atla.strength(state), np.repeat([0, strength], 32))
        before, state = state.extra.params["log_std"], update(state)[0]
        learnt.append(bool(before != state.extra.params["log_std"]))
    assert learnt == [True, False, False, True, False]


@pytest.mark.parametrize(
    ("task", "algo", "settings", "message"),
    [
        (Side, "rarl", {}, "needs a task with a MuJoCo model"),
        (hosted_slider, "rarl", {}, "needs a native task"),
        (Drift, "rarl", {"body": "post"}, "No force can move the body 'post'"),
        (Drift, "rarl", {"body": "tors"}, "torso"),
        (Wager, "action_robust", {"form": "noisy", "task_kwargs": {"discrete": True}}, "no mean"),
    ],
)
def test_refusals_name_the_cause(task, algo, settings, message):
    with pytest.raises(mjxshift.UsageError, match=message):
        mjxshift.learner(task, algo, **settings)
