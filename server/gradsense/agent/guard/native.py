"""Points libraries that open files from compiled code at the overlay."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ..hooks import intercept, when_imported
from .overlay import Overlay


class Opener(NamedTuple):
    module: str
    function: str
    position: int  # of the path, counting `self`
    keyword: str
    access: str  # "read", "write", "update", or the name of the next argument, which decides


_OPENERS = (
    Opener("torch", "_C.PyTorchFileWriter.__init__", 1, "file_name", "write"),
    Opener("torch", "_C.PyTorchFileReader.__init__", 1, "", "read"),
    Opener("torch", "_C.ScriptModule.save", 1, "filename", "write"),
    Opener("torch", "_C.ScriptModule._save_for_mobile", 1, "filename", "write"),
    Opener("torch", "_C.ScriptFunction.save", 1, "filename", "write"),
    Opener("torch", "_C.import_ir_module", 1, "", "read"),
    Opener("torch", "_C._load_for_lite_interpreter", 0, "", "read"),
    Opener("torch", "_C._backport_for_mobile", 0, "", "read"),
    Opener("torch", "_C._backport_for_mobile", 1, "", "write"),
    Opener("torch", "_C._save_jit_module", 1, "", "write"),
    Opener("torch", "_C._save_mobile_module", 1, "", "write"),
    Opener("torch", "_C._save_parameters", 1, "", "write"),
    Opener("torch", "_C._load_jit_module_from_file", 0, "", "read"),
    Opener("torch", "_C._load_mobile_module_from_file", 0, "", "read"),
    Opener("torch", "_C.Graph._export_onnx", 10, "onnx_file_path", "write"),  # large weights go beside it
    Opener("torch", "_C._autograd._ProfilerResult.save", 1, "", "write"),
    Opener("torch", "profiler.profiler._add_execution_trace_observer", 0, "", "write"),
    Opener("torch", "_C._distributed_c10d.FileStore.__init__", 1, "file_name", "update"),
    Opener("torch", "cuda.CUDAGraph.debug_dump", 1, "debug_path", "write"),
    Opener("torch", "UntypedStorage.from_file", 0, "filename", "shared"),
    Opener("torch", "from_file", 0, "filename", "shared"),
    Opener("torchvision.io.image", "read_file", 0, "path", "read"),
    Opener("torchvision.io.image", "write_file", 0, "filename", "write"),
    Opener("safetensors", "serialize_file", 1, "filename", "write"),
    Opener("safetensors", "safe_open", 0, "filename", "read"),
    Opener("tokenizers", "Tokenizer.save", 1, "path", "write"),
    Opener("tokenizers", "Tokenizer.from_file", 0, "path", "read"),
    Opener("tokenizers", "Tokenizer.train", 1, "files", "read"),
    Opener("sentencepiece", "SentencePieceProcessor.LoadFromFile", 1, "arg", "read"),
    Opener("huggingface_hub.file_download", "xet_get", 0, "incomplete_path", "write"),
    Opener("onnxruntime", "InferenceSession.__init__", 1, "path_or_bytes", "read"),
    Opener("pyarrow", "memory_map", 0, "path", "mode"),
    Opener("pyarrow", "input_stream", 0, "source", "read"),
    Opener("pyarrow", "output_stream", 0, "source", "write"),
    Opener("pyarrow.csv", "read_csv", 0, "input_file", "read"),
    Opener("pyarrow.feather", "read_table", 0, "source", "read"),
    Opener("pyarrow.feather", "write_feather", 1, "dest", "write"),
    Opener("pyarrow.parquet.core", "read_table", 0, "source", "read"),
    Opener("pyarrow.parquet.core", "ParquetFile.__init__", 1, "source", "read"),
    Opener("pyarrow.parquet.core", "ParquetWriter.__init__", 1, "where", "write"),
    Opener("h5py", "File.__init__", 1, "name", "mode"),
    Opener("soundfile", "SoundFile.__init__", 1, "file", "mode"),
    Opener("dbm.gnu", "open", 0, "", "flags"),
    Opener("cv2", "imwrite", 0, "filename", "write"),
    Opener("cv2", "imread", 0, "filename", "read"),
    Opener("shutil", "disk_usage", 0, "path", "read"),
)
# These classes cannot be changed, so their modules get a subclass.
_SEALED_CLASSES = (
    Opener("pyarrow", "OSFile", 0, "path", "mode"),
    Opener("cv2", "VideoWriter", 0, "filename", "write"),
    Opener("cv2", "VideoCapture", 0, "filename", "read"),
)


def install(overlay: Overlay) -> None:
    for opener in _OPENERS:
        intercept(opener.module, opener.function, functools.partial(_call, overlay, opener))
    for opener in _SEALED_CLASSES:
        when_imported(opener.module, functools.partial(_replace_class, overlay, opener))


def _replace_class(overlay: Overlay, opener: Opener, module: Any) -> None:
    class Redirecting(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return _call(overlay, opener, real if cls is ours else super().__call__, *args, **kwargs)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real) if cls is ours else super().__instancecheck__(instance)

    real: Any = getattr(module, opener.function, None)
    if real:
        ours = Redirecting(opener.function, (real,), {"__module__": opener.module})
        setattr(module, opener.function, ours)


def _call(
    overlay: Overlay, opener: Opener, original: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    access = opener.access
    if access not in ("read", "write", "update"):
        decider = args[opener.position + 1] if len(args) > opener.position + 1 else kwargs.get(access)
        access = "read" if not decider or decider in ("r", "rb") else "write" if decider == "w" else "update"
    if len(args) > opener.position:
        path = _locate(overlay, args[opener.position], access)
        args = (*args[: opener.position], path, *args[opener.position + 1 :])
    elif opener.keyword in kwargs:
        kwargs[opener.keyword] = _locate(overlay, kwargs[opener.keyword], access)
    try:
        return original(*args, **kwargs)
    except Exception as error:
        error.args = tuple(overlay.without_shadows(one) if type(one) is str else one for one in error.args)
        raise


def _locate(overlay: Overlay, path: Any, access: str) -> Any:
    if isinstance(path, list):
        return [_locate(overlay, item, access) for item in path]
    if not isinstance(path, (str, os.PathLike)) or not (text := os.fsdecode(path)) or "://" in text:
        return path
    if access == "read":
        place = overlay.place_of(text)
    elif overlay.is_shadow(text):  # one opener has called another
        return path
    else:
        seen = overlay.resolve(text, to_change=True)
        try:
            place = overlay.for_opening(seen, keep_content=access == "update")
        except FileNotFoundError:  # a library has its own answer to a missing folder, perhaps no error
            place = overlay.for_later(seen)
    return Path(place) if isinstance(path, Path) else place
