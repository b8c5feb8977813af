"""The ids of the Fetch tasks. `-v3` is another spelling of `-v4`."""

from mjxshift.tasks.registry import Entry

_SCORE_ANCHORS = {"FetchReachDense": (-8.42, 0.0)}

TASKS = {
    f"{name}{suffix}-{version}": Entry(
        f"mjxshift.tasks.fetch.tasks:{name}",
        {"reward_type": reward_type},
        extra="robotics",
        score_anchors=_SCORE_ANCHORS.get(name + suffix),
        alias=version != "v4",
    )
    for name in ("FetchReach", "FetchPush", "FetchSlide", "FetchPickAndPlace")
    for suffix, reward_type in (("", "sparse"), ("Dense", "dense"))
    for version in ("v4", "v3")
}
