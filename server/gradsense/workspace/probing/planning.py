"""From a job and the configuration to a launch."""

import os
import sys

from gradsense.agent.protocol import Request
from gradsense.probe import interpreter
from gradsense.probe.interpreter import ProbeError
from gradsense.probe.kernels import kernel_python
from gradsense.probe.run import DEFAULT_TIMEOUT, Launch
from gradsense.source.files import FileError, is_notebook
from gradsense.source.settings import ConfigError, ProbeTarget
from gradsense.source.text import Source
from gradsense.workspace.probing.job import Job
from gradsense.workspace.workspace import Workspace

TORCHRUN = "torch.distributed.run"


def plan(job: Job, workspace: Workspace) -> Launch:
    """Raises ProbeError."""
    assert job.folder
    named = job.settings_of or job.path
    anchor = named or os.path.join(job.folder, job.module)
    try:
        settings = workspace.settings(anchor).probe
        target = workspace.source(job.path) if job.path else None
    except FileError as error:
        raise ProbeError(f"{job.path} {error}") from error
    except ConfigError as error:
        raise ProbeError(str(error)) from error
    saved = settings.targets.get(f"{named}::{job.model}" if job.model else named, ProbeTarget())
    request = Request(
        "module"
        if job.module
        else "model"
        if job.model
        else "notebook"
        if is_notebook(job.path)
        else "script",
        job.module or job.path,
        args=list(job.args or saved.args),
        cells=[cell.first_line for cell in target.cells or ()] if target else (),
        model=job.model,
        init=job.init or saved.init or "",
        input=job.input or saved.input or "",
        device=job.device or settings.device or "auto",
        steps=job.steps or settings.steps,
        writable=[*job.writable, *settings.writable] if job.replaced is None else [],
        allow_subprocesses=job.allow_subprocesses or settings.allow_subprocesses,
        allow_network=job.allow_network or settings.allow_network,
        seed=job.seed,
    )
    sources = {**job.sources, **({job.path: target} if target and target.cells is not None else {})}
    texts = {path: _runnable(source) for path, source in sources.items() if _is_run(path, job)}
    python = job.python or settings.python or (kernel_python(named, target.text) if target else None)
    return Launch(
        _under_torchrun(request, job.ranks) if job.ranks else request,
        interpreter.find(python, os.path.dirname(anchor)),
        job.folder,
        {**(job.replaced or {}), **texts},
        job.timeout or settings.timeout or DEFAULT_TIMEOUT,
        job.variables,
    )


def plan_library(job: Job, workspace: Workspace, seconds: float) -> Launch:
    """For the classes under the job's path, which the request does not list yet. Raises ProbeError."""
    assert job.folder
    if not os.path.exists(job.path):
        raise ProbeError(f"{job.path}: no such file or folder")
    folder = job.path if os.path.isdir(job.path) else os.path.dirname(job.path)
    settings = workspace.configuration.for_folder(folder).probe
    request = Request(
        "library",
        job.path,
        args=job.args,
        device="cpu",  # a process that has used a GPU cannot fork
        steps=job.steps,
        writable=[*job.writable, *settings.writable],
        allow_subprocesses=job.allow_subprocesses or settings.allow_subprocesses,
        allow_network=job.allow_network or settings.allow_network,
    )
    python = interpreter.find(job.python or settings.python, folder)
    texts = {path: source.text for path, source in job.sources.items() if _is_run(path, job)}
    return Launch(request, python, job.folder, texts, job.timeout or seconds, job.variables)


def entry_files(job: Job) -> list[str]:
    """What is known beforehand to be run: for pytest or torchrun, the files among the arguments."""
    if job.path:
        return [job.path]
    assert job.folder
    stem = os.path.join(*job.module.split("."))
    named = [f"{stem}.py", os.path.join(stem, "__main__.py"), *(arg.partition("::")[0] for arg in job.args)]
    paths = (os.path.normpath(os.path.join(job.folder, name)) for name in named if name.endswith(".py"))
    return list(filter(os.path.isfile, paths))


def _under_torchrun(request: Request, ranks: int) -> Request:
    if request.kind not in ("script", "module"):
        raise ProbeError("Only a script or a module can be run in several ranks.")
    # torchrun's TCP store needs libuv, which torch is built without on Windows.
    store = "--rdzv-conf=store_type=file" if sys.platform == "win32" else "--rdzv-endpoint=127.0.0.1:0"
    launcher = ["--rdzv-backend=c10d", store, "--local-addr=127.0.0.1"]
    program = ["--module", request.target] if request.kind == "module" else [request.target]
    args = [*launcher, f"--nproc-per-node={ranks}", *program, *request.args]
    return request._replace(kind="module", target=TORCHRUN, args=args)


def _is_run(path: str, job: Job) -> bool:
    return path == job.path or (os.path.isabs(path) and not is_notebook(path))


def _runnable(source: Source) -> str:
    return source.text if source.cells is None else source.parsed.code
