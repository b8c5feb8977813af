import dataclasses

import pytest

import mjxshift
from mjxshift.tasks.fancy.simple_reacher import SimpleReacher
from mjxshift.tasks.primitive_variants.fancy import SimpleReacherInterface


@dataclasses.dataclass(frozen=True, kw_only=True)
class Opinionated(SimpleReacher):
    def training_defaults(self, algo, primitive):
        return {
            ("episodic", "DMP"): {"steps": 64, "contexts": 4, "initial_std": 0.125},
            ("ppo", None): {"width": 24},
            ("sac", None): {"widht": 24},
        }.get((algo, primitive), {})


def episodic(primitive, **given):
    black_box = mjxshift.BlackBox(SimpleReacherInterface, primitive)
    return mjxshift.learner(Opinionated, "episodic", transforms=[black_box], **given)


def test_a_tasks_defaults_lie_between_the_learners_and_the_callers():
    learner = episodic("DMP", contexts=8)
    settings = learner.settings
    assert (learner.steps, settings.contexts, settings.initial_std) == (64, 8, 0.125)
    assert episodic("ProMP").settings.initial_std == 0.5
    assert mjxshift.learner(Opinionated, "ppo").settings.width == 24


def test_a_misspelt_default_names_the_task():
    with pytest.raises(mjxshift.UsageError, match=r"Opinionated\.training_defaults.*widht"):
        mjxshift.learner(Opinionated, "sac")
