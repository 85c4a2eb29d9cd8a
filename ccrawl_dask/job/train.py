"""The `train` section of a job, which runs before the export so that `score` can name its model."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import posixpath

from ccrawl_dask.compute.scratch import scratch_folder
from ccrawl_dask.dataset.folder import MANIFEST, Folder
from ccrawl_dask.errors import UsageError
from ccrawl_dask.job.spec import Job

log = logging.getLogger("ccrawl_dask")


def with_trained_model(job: Job, stack: contextlib.ExitStack, dry_run: bool, progress: bool | None) -> Job:
    """Train the model. A dry run, and a run that goes on with an export, leave the model's own file as it is."""
    if job.train is None:
        return job
    from ccrawl_dask.classifier.train import train

    given, storage = job.train.out, job.storage_options
    model = Folder.at(given, storage)
    is_in_use = model.system.isfile(model.root) and Folder.at(job.out, storage).exists(MANIFEST)
    trial = stack.enter_context(scratch_folder()) / posixpath.basename(model.root)
    out = trial if dry_run or is_in_use else given
    training = train(job.train.positive, job.train.negative, out, storage_options=storage, progress=progress)
    if not is_in_use:
        log.info("%s", dataclasses.replace(training, model=model.name))
    elif trial.read_bytes() != model.system.cat_file(model.root):
        raise UsageError(
            f"the examples now give another model than {model.name}, and the export has already begun. Choose a new "
            "out, or remove the section train to go on with that model"
        )
    if not dry_run:
        return job

    def on_trial(scores: dict[str, str]) -> dict[str, object]:
        return {"score": {name: str(trial) if path == given else path for name, path in scores.items()}}

    curate = job.curate and job.curate.model_copy(update=on_trial(job.curate.score))
    return job.model_copy(update={**on_trial(job.score), "curate": curate})
