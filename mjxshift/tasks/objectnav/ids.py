"""The id of object navigation."""

from mjxshift.tasks.registry import Entry

TASKS = {"ObjectNav-v0": Entry("mjxshift.tasks.objectnav.task:ObjectNav")}
