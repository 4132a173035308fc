"""Telling that `gc` has removed a run's output."""

from datetime import UTC, datetime

from actors.project import Project


async def pruned_notice(project: Project, run: str) -> str:
    """Empty unless it has."""
    if not (record := await project.log.last(f"pruned/{run}")):
        return ""
    day = datetime.fromtimestamp(record.time_ms / 1000, UTC).astimezone()
    return f"`actors gc` pruned this run's output on {day:%Y-%m-%d}"
