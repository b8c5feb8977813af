"""The ids of the primitive variants of Fancy Gym's own tasks. Other suites list their own."""

from mjxshift.tasks.primitive_variants.naming import MP_TYPES, primitive_entries

_INTERFACES = {
    "ReacherInterface": ["Reacher5d", "Reacher5dSparse", "Reacher7d", "Reacher7dSparse"],
}

TASKS = {
    task_id: entry
    for interface, names in _INTERFACES.items()
    for name in names
    for task_id, entry in primitive_entries(
        f"{name}-v0",
        f"mjxshift.tasks.primitive_variants.fancy:{interface}",
        {mp_type: {} for mp_type in MP_TYPES},
        namespace="fancy",
    ).items()
}
