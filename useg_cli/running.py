"""Carrying out a stage's work, here or on a cluster, and saying how it went."""

import re
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

import typer

from useg.errors import InputError
from useg.threads import wait_politely

if TYPE_CHECKING:
    from stages.cluster import Cluster
    from stages.pipeline import Progress, Shard, Work
    from stages.run import Run
    from stages.workbench import Tally

_LISTED_FILES = 20


@dataclass(frozen=True)
class How:
    """The options that say where and how a command runs, not what it computes."""

    run: str
    workers: int = 1
    scheduler: str | None = None
    shard: str | None = None
    dry_run: bool = False
    skip_damaged: bool = False

    @classmethod
    def among(cls, arguments: dict[str, object]) -> How:
        return cls(**{k: v for k, v in arguments.items() if k in cls.__dataclass_fields__})  # type: ignore[arg-type]


def carry_out(
    plan: Callable[[Run, Progress, Cluster | None], Work], how: How, create: bool = False
) -> None:
    """`create` lets it start a new run."""
    wait_politely()
    from stages.cluster import connected
    from stages.pipeline import claimed
    from stages.run import Run
    from useg_cli.output import TerminalProgress, print_forecast

    shard, progress = _shard(how.shard), TerminalProgress()
    if how.scheduler and how.workers > 1:
        raise InputError("The scheduler has its own workers. Leave out --workers.")
    if how.dry_run:
        print_forecast(plan(Run(how.run), progress, None).of_shard(shard))
        return
    with ExitStack() as stack:
        cluster = (
            stack.enter_context(connected(how.scheduler, progress.notice))
            if how.scheduler
            else None
        )
        work = stack.enter_context(
            claimed(how.run, lambda run: plan(run, progress, cluster), shard, create)
        )
        began = time.monotonic()
        tally = work.do(progress, how.workers, cluster)
        _conclude(work, tally, time.monotonic() - began, progress, how.skip_damaged)


def _shard(text: str | None) -> Shard | None:
    from stages.pipeline import Shard

    if text is None:
        return None
    found = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
    if not found or not int(found[2]) or int(found[1]) > int(found[2]):
        raise InputError(f"--shard {text} is no part of a whole. Pass i/n, such as 3/8.")
    # Job arrays count from 0 or from 1, so 0/n is n/n.
    return Shard((int(found[1]) - 1) % int(found[2]), int(found[2]))


def _conclude(
    work: Work, tally: Tally, seconds: float, progress: Progress, skip_damaged: bool
) -> None:
    """After all the stages, also write the report."""
    from stages.status import status
    from useg_cli.output import counted, duration, print_waiting, say

    if done := counted(tally.done):
        say(f"Done in {duration(seconds)}: {done}.")
    elif not tally.damaged:
        say("Nothing to do: all that is ready is done.")
    is_whole, statuses = len(work.stages) > 1, []
    if work.is_last:
        with work.records() as run:
            print_waiting(statuses := status(run))
            if is_whole and any(s.images["done"] for s in statuses):
                from useg_cli.report import write_report

                write_report(run, progress)
    else:
        say("Other shards have work left. The last to finish concludes the stage.")

    problems = [f"{image}: {problem}" for problem, image in tally.damaged.items()]
    for line in problems[:_LISTED_FILES]:
        typer.echo(line, err=True)
    if problems:
        more = f" ({_LISTED_FILES} are listed)" * (len(problems) > _LISTED_FILES)
        text = f"Left out for damage: {counted({'files': len(problems)})}{more}."
        if not skip_damaged:
            raise InputError(f"{text} Mend and run again, or pass --skip-damaged.")
        typer.echo(text, err=True)
    waits = not work.is_last or any(set(s.images) - {"done", "damaged"} for s in statuses)
    if tally.lost and not is_whole and waits:
        raise InputError(f"{tally.lost[0]} was damaged and is deleted. Run the stage that waits.")
