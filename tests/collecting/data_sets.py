"""Short ways to read a data set, and to play it again."""

import jax
import numpy as np
import pytest

minari = pytest.importorskip("minari")


def metadata_of(dataset):
    return list(dataset.storage.get_episode_metadata(dataset.episode_indices))


def seeds_of(dataset):
    return [one["seed"] for one in metadata_of(dataset)]


def record_of(dataset):
    return dataset.storage.metadata["mjxshift"]


def row(tree, index):
    return jax.tree.map(lambda rows: rows[index], tree)


def drawn(metadata, name):
    value = metadata["drawn"]
    for part in name.split("/"):
        value = value[part]
    return value


def assert_members(dataset):
    for episode in dataset:
        for space, tree, count in (
            (dataset.observation_space, episode.observations, len(episode) + 1),
            (dataset.action_space, episode.actions, len(episode)),
        ):
            assert {len(rows) for rows in jax.tree.leaves(tree)} == {count}
            assert all(space.contains(row(tree, t)) for t in range(count))
            assert space.dtype is None or tree.dtype == space.dtype
        ends = episode.terminations | episode.truncations
        assert ends[-1] and not ends[:-1].any()


def assert_replays(dataset, env=None, atol=0.0, episodes=3):
    """Each seed and its actions give the episode again, in the recovered environment."""
    env = env or dataset.recover_environment()
    for episode, seed in list(zip(dataset, seeds_of(dataset), strict=True))[:episodes]:
        first, _ = env.reset(seed=seed)
        obs, rewards, terminations, truncations, _ = zip(
            *map(env.step, episode.actions), strict=True
        )
        seen = jax.tree.map(lambda *rows: np.stack(rows), first, *obs)
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, rtol=0, atol=atol),
            (seen, np.array(rewards)),
            (episode.observations, episode.rewards),
        )
        assert list(terminations) == list(episode.terminations)
        assert list(truncations) == list(episode.truncations)
