"""The probe of all the models in a file or folder."""

import itertools
import os
import threading
from collections.abc import Callable

from gradsense.lsp.questions import Answers
from gradsense.lsp.results import Target
from gradsense.workspace.library.survey import LibrarySurvey, SurveyResult
from gradsense.workspace.probing.job import Job, JobListener
from gradsense.workspace.workspace import Workspace


def survey(
    job: Job, answers: Callable[[Target], Answers], listener: JobListener
) -> tuple[SurveyResult, Workspace]:
    """Blocks, so it has a workspace of its own. That is returned, for its texts. Raises ProbeError."""
    workspace = Workspace().variant(job.sources.values())
    try:
        library = LibrarySurvey(job._replace(folder=job.folder or os.path.dirname(job.path)), workspace)
        library.classes = [
            one._replace(init=given.init or one.init, input=given.input or one.input)
            for one in library.classes
            for given in [answers(Target(one.path, one.name))]
        ]
        done = itertools.count(1)
        result = library.run(
            max((os.cpu_count() or 1) // 2, 1),  # the editor needs the rest
            lambda: listener.on_progress(f"{next(done)} of {len(library.classes)} classes"),
            listener.cancel or threading.Event(),
        )
        return result, workspace
    finally:
        workspace.shut_down()
