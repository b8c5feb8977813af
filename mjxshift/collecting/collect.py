"""`collect`: the episodes of some policies, as a Minari data set."""

import contextlib
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mjxshift.collecting.episodes import RecordedEpisode, Share, first_seed
from mjxshift.collecting.folder import DATA, check_replaceable, new_data_folder
from mjxshift.collecting.hosted import record_hosted
from mjxshift.collecting.mix import Mix
from mjxshift.collecting.native import record_native
from mjxshift.core.episode_keys import checked_seed
from mjxshift.devices import on_device
from mjxshift.envs.resolve import TaskLike
from mjxshift.envs.shift_files import ShiftsLike
from mjxshift.errors import UsageError, interruptible, located
from mjxshift.evaluation.run.variants import TaskVariants, device_and_arguments
from mjxshift.files import PathLike
from mjxshift.progress_bar import progress_bar
from mjxshift.tasks.registry import require_extra
from shifts.arguments import convert

if TYPE_CHECKING:
    import minari


def collect(
    task_id: TaskLike,
    policy: Any,
    steps: int | float | str,
    shifts: ShiftsLike = (),
    *,
    out: PathLike,
    noise: float = 0.0,
    seed: int = 0,
    engine: str = "auto",
    observation: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
    device: str | None = None,
    **task_kwargs: Any,
) -> "minari.MinariDataset":
    """Records the episodes of one or more policies as a Minari data set.

    It needs the extra `offline`. With a sampler as the task, each episode has one of the sampler's
    starts and conditions.

    Args:
        task_id: The task, as for `evaluate`.
        policy: Any policy that `evaluate` takes, `"random"` for uniform actions, or the
            `checkpoints` folder of a run, which stands for all its kept checkpoints. The policies
            of a list play one after the other. Each gets an equal share of the steps, to within an
            episode, and plays at least one episode. They need the same transforms, and `"random"`
            takes those of the others. On a native task, policies of one shape share a compilation,
            unless an attack aims at each.
        steps: The steps to record. The last episode is kept whole, so there may be more. One step
            of a movement-primitive task is a whole plan.
        shifts: The shifts to record under, as for `train`.
        out: The folder in which the data set becomes `data`. It is written as `data.partial`, and
            renamed when it is complete. A run that was stopped starts again from the beginning, and
            clears what a killed one has left.
        noise: The standard deviation of Gaussian noise on each entry of a continuous action, in the
            action's units. For discrete actions, it is the probability that a uniformly random
            action replaces the policy's.
        seed: The number from which the seeds of all episodes follow.
        engine: The physics engine, as for `evaluate`.
        observation: The entry of a dict observation that the policy reads, as for `evaluate`.
        overwrite: Whether to replace a data set in `out`, once the new one is complete. Only a
            folder that holds a Minari data set and nothing else is replaced.
        progress: Whether to show a progress bar on a terminal.
        device: The device, as for `evaluate`.
        **task_kwargs: The task's own arguments, and `transforms` as in `load`.

    Returns:
        The data set, which `minari.MinariDataset("OUT/data")` opens again.
    """
    require_extra("offline", "Collecting a data set")
    import minari

    from mjxshift.collecting.metadata import DatasetCard
    from mjxshift.collecting.writer import EpisodeWriter

    total, seed, folder = convert("steps", steps, int), checked_seed(seed), Path(out).expanduser()
    if total < 1:
        raise UsageError(f"'steps' must be 1 or more, not {total}.")
    check_replaceable(folder, overwrite)
    device, arguments = device_and_arguments(task_id, task_kwargs, device)
    with on_device(device):
        variants = TaskVariants(task_id, arguments, engine, shifts, observation, whole_sampler=True)
        mix = Mix(variants, policy, noise)
    card = DatasetCard(mix, folder, total, seed)
    bar = progress_bar("{task.completed:,}/{task.total:,} steps")
    line = bar.add_task(mix.spec.recipe.name, total=total)
    shown = bar if progress else contextlib.nullcontext()
    with new_data_folder(folder, overwrite) as partial, shown:
        writer = EpisodeWriter(partial, mix.observation_space, mix.action_space, card.env_spec)

        def write(episode: RecordedEpisode) -> None:
            writer.add(episode)
            bar.advance(line, len(episode))

        shares = _record(mix, total, seed, write)
        writer.finish(card.metadata(shares))
    for text in card.caveats(shares):
        warnings.warn(text, stacklevel=2)
    return minari.MinariDataset(folder.absolute() / DATA)


@interruptible()
def _record(
    mix: Mix, steps: int, seed: int, write: Callable[[RecordedEpisode], None]
) -> Sequence[Share]:
    shares: list[Share] = []
    for place, (name, run) in enumerate(zip(mix.names, mix.runs, strict=True)):
        # What one policy's last episode runs over comes off the next one's share.
        due = -(-steps * (place + 1) // len(mix.runs)) - sum(share.steps for share in shares)
        share = Share(place, first_seed(seed, place), max(due, 1), mix.blank_result, write)
        with located(name), on_device(run.device):
            if run.hosted:
                record_hosted(run.hosted[0], mix.noise, share)
            else:
                record_native(mix.groups[place], mix.noise, share, steps / len(mix.runs))
        shares.append(share)
    return shares
