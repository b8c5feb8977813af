"""Data sets of the library's tasks, held against their environments and against Gymnasium's."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxshift
from mjxshift.policies.policy import ConstantPolicy
from mjxshift.policies.provenance import Provenance, with_provenance
from tests.collecting.data_sets import (
    assert_members,
    assert_replays,
    drawn,
    metadata_of,
    record_of,
    seeds_of,
)
from tests.quick import unoptimised  # noqa: F401
from tests.toys import Countdown, Slope, idle, scale, shift

pytestmark = pytest.mark.slow
GRAVITY = shift("dynamics", "uniform", param="gravity", low=0.5, high=1.5)


def test_hopper_steps_are_those_of_gymnasium_under_the_drawn_gravity(tmp_path):
    whole = {"exclude_current_positions_from_observation": False}
    dataset = mjxshift.collect("Hopper-v5", "random", 400, [GRAVITY], out=tmp_path, **whole)
    stock = gymnasium.make("Hopper-v5", **whole).unwrapped
    assert (dataset.observation_space, dataset.action_space) == (
        stock.observation_space,
        stock.action_space,
    )
    stock.reset()
    for episode, metadata in zip(dataset, metadata_of(dataset), strict=True):
        stock.model.opt.gravity[2] = -9.81 * drawn(metadata, "dynamics/uniform/gravity/factor")
        for t, obs in enumerate(episode.observations[:-1]):
            # The observation clips velocities, and then no longer tells the state.
            if np.abs(obs).max() < 10:
                stock.set_state(obs[:6], obs[6:])
                seen, reward, terminated, *_ = stock.step(episode.actions[t])
                np.testing.assert_allclose(episode.observations[t + 1], seen, atol=1e-3)
                assert episode.rewards[t] == pytest.approx(reward, abs=1e-3)
                assert episode.terminations[t] == terminated
    assert_members(dataset)
    assert_replays(dataset, atol=1e-3)
    assert dataset.env_spec.max_episode_steps == 1000


def test_a_hosted_task_is_recorded_to_the_last_digit(tmp_path):
    dataset = mjxshift.collect("gymnasium:Hopper-v5", "random", 80, out=tmp_path, noise=0.3)
    assert_members(dataset)
    assert_replays(dataset, gymnasium.make("Hopper-v5"))
    assert_replays(dataset)


def test_an_episode_with_a_negative_mass_is_marked(tmp_path):
    mass = shift("dynamics", "uniform", param="body_mass", index="foot", low=-0.02, high=0.02)
    with pytest.warns(UserWarning) as caught:
        dataset = mjxshift.collect(
            "gymnasium:Hopper-v5", [0.0] * 3, 12, [mass], out=tmp_path, max_episode_steps=1
        )
    assert any("'unphysical'" in str(one.message) for one in caught)
    marked = [one.get("unphysical", False) for one in metadata_of(dataset)]
    factors = [jax.tree.leaves(one["drawn"])[0] for one in metadata_of(dataset)]
    assert marked == [factor < 0 for factor in factors]
    assert 0 < sum(marked) == record_of(dataset)["unphysical"] < len(dataset)


def test_a_hosted_task_keeps_its_shifts_and_transforms(tmp_path):
    shifts, stacked = [GRAVITY, shift("action", "gauss", sigma=0.2)], ["StackFrames(2)"]
    dataset = mjxshift.collect(
        "gymnasium:Hopper-v5", [0.5] * 3, 40, shifts, out=tmp_path, transforms=stacked
    )
    assert (dataset[0].actions == 0.5).all()
    assert_replays(dataset)
    _, info = dataset.recover_environment().reset(seed=seeds_of(dataset)[1])
    name = "dynamics/uniform/gravity/factor"
    assert drawn(metadata_of(dataset)[1], name) == info[name]


@pytest.mark.parametrize("task", ["CartPole-v1", "gymnasium:CartPole-v1"])
def test_discrete_noise_is_the_probability_of_a_random_action(tmp_path, task):
    dataset = mjxshift.collect(task, lambda obs: jnp.int32(0), 1000, out=tmp_path, noise=0.5)
    actions = np.concatenate([episode.actions for episode in dataset])
    # Four standard errors.
    assert abs(actions.mean() - 0.25) < 0.055
    assert_members(dataset)
    assert_replays(dataset, atol=1e-5)


def test_an_action_out_of_range_is_refused_and_not_clipped(tmp_path):
    with pytest.raises(mjxshift.UsageError, match="out of range"):
        mjxshift.collect("CartPole-v1", lambda obs: jnp.int32(2), 10, out=tmp_path)
    with pytest.raises(mjxshift.UsageError, match="probability"):
        mjxshift.collect("CartPole-v1", "random", 10, out=tmp_path, noise=2)


@pytest.mark.parametrize("categorical", [True, False])
def test_random_choices_cover_a_discretised_space(tmp_path, categorical):
    levels = [mjxshift.ActionDiscretizer(4, categorical=categorical)]
    dataset = mjxshift.collect(Countdown, "random", 200, out=tmp_path, transforms=levels)
    rewards = np.concatenate([episode.rewards for episode in dataset])
    assert set(rewards - 1) == {-75, -25, 25, 75}
    assert_members(dataset)
    assert_replays(dataset)


def test_observations_that_noise_takes_past_their_bounds_widen_the_space(tmp_path):
    noisy = [shift("observation", "gauss", sigma=0.3)]
    dataset = mjxshift.collect("Pendulum-v1", None, 30, noisy, out=tmp_path, max_episode_steps=30)
    assert np.abs(dataset[0].observations[:, :2]).max() > 1
    assert_members(dataset)
    assert_replays(dataset, atol=1e-4)


def test_an_attack_aims_at_each_policy_of_a_mix(tmp_path):
    attack = [shift("observation", "adversarial", eps=0.25)]
    policies = [lambda obs: obs[:1], lambda obs: obs[1:]]
    dataset = mjxshift.collect(Countdown, policies, 60, attack, out=tmp_path)
    for episode, metadata in zip(dataset, metadata_of(dataset), strict=True):
        read, seen = metadata["policy"], episode.observations
        errors = np.abs(seen - seen.round())
        np.testing.assert_allclose(errors[:, read], 0.25, atol=1e-5)
        assert errors[:, 1 - read].min() < 0.24
        np.testing.assert_array_equal(episode.actions[:, 0], seen[:-1, read])


def test_a_policy_brings_its_transforms_and_a_random_one_follows(tmp_path):
    rescaled = Provenance(transforms=(mjxshift.RescaleAction(),))
    policy = with_provenance(ConstantPolicy(jnp.array([0.5])), rescaled)
    dataset = mjxshift.collect(Countdown, ["random", policy], 60, out=tmp_path / "a")
    assert record_of(dataset)["transforms"] == rescaled.texts
    assert set(dataset[-1].rewards) == {51}
    assert_members(dataset)
    assert_replays(dataset, atol=1e-4)
    with pytest.raises(mjxshift.UsageError, match="one environment"):
        mjxshift.collect(Countdown, [idle, policy], 60, out=tmp_path / "b")


class Seen(Countdown):
    def observe(self, scene):
        speckles = (jnp.arange(32 * 32 * 3) ** 2 + scene.t) % 256
        picture = speckles.reshape(32, 32, 3).astype(jnp.uint8)
        return {"clock": jnp.full(1, scene.t, float), "pixels": picture, "zero": jnp.zeros(1)}


def test_a_dict_observation_is_stored_whole_and_its_pixels_exactly(tmp_path):
    dataset = mjxshift.collect(Seen, lambda x: 2 * x, 40, out=tmp_path, observation="clock")
    np.testing.assert_array_equal(dataset[0].actions, 2 * dataset[0].observations["clock"][:-1])
    assert record_of(dataset)["policies"][0]["observation"] == "clock"
    assert_members(dataset)
    assert_replays(dataset)


class Wide(Slope):
    def observe(self, scene):
        return jnp.zeros(20_000)


def test_a_draw_that_hdf5_cannot_note_is_left_to_the_seed(tmp_path):
    shifts = [shift("dynamics", "uniform", param="a"), shift("observation", "bias")]
    dataset = mjxshift.collect(Wide, idle, 1, shifts, out=tmp_path)
    assert list(metadata_of(dataset)[0]["drawn"]) == ["dynamics"]


def test_a_plan_of_a_movement_primitive_is_one_step(tmp_path):
    dataset = mjxshift.collect("Reacher5dProMP-v0", None, 5, out=tmp_path, noise=0.1)
    assert list(map(len, dataset)) == [1] * 5
    assert_members(dataset)


def test_each_episode_of_a_sampler_names_its_condition(tmp_path):
    conditions = [{"name": f"x{n}", "shifts": [scale("pay", n)]} for n in (2, 3)]
    sampler = mjxshift.TaskSampler(Countdown, conditions=conditions)
    with pytest.warns(UserWarning, match="ready-made object"):
        dataset = mjxshift.collect(sampler, idle, 100, out=tmp_path)
    places = [one["sampled"]["condition"] for one in metadata_of(dataset)]
    assert [episode.rewards[0] - 2 for episode in dataset] == places and set(places) == {0, 1}
