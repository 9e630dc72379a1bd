"""What recording costs, beside `detect_anomaly`: time for each step, memory, and how both scale.

python tests/bench/probe_overhead.py [--gpu]
"""

import contextlib
import gc
import os
import resource
import statistics
import subprocess
import sys
import time
import warnings

import torch
from torch import nn

from gradsense.agent.recording.recorder import Recorder

ROUNDS = 7
WARM_UP = 18  # past the first steps, in which the recorder looks at everything


class Deaf:
    def fact(self, fact):
        raise SystemExit(f"the benchmark's model has a fault: {fact}")

    def backward(self, site):
        pass

    def step(self, site):
        pass


@contextlib.contextmanager
def recording():
    recorder = Recorder(lambda path: path == __file__, Deaf())
    recorder.install()
    try:
        yield
    finally:
        recorder.uninstall()
    notes = recorder.finish(complete=False)["notes"]
    if notes:
        raise SystemExit(f"the recorder skipped some of its work: {notes}")


@contextlib.contextmanager
def anomaly_detection():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        detection = torch.autograd.detect_anomaly()
    with detection:
        yield


def tiny_mlp():
    model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    return model, torch.randn(32, 32), torch.randint(10, (32,))


def small_cnn():
    def block(channels, width):
        return nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(2)

    model = nn.Sequential(*block(3, 16), *block(16, 32), nn.Flatten(), nn.Linear(32 * 4 * 4, 10))
    return model, torch.randn(16, 3, 16, 16), torch.randint(10, (16,))


def transformer(words=100, width=64, heads=4, depth=2, batch=8, length=16):
    layer = nn.TransformerEncoderLayer(width, heads, 4 * width, dropout=0.0, batch_first=True)
    body = nn.TransformerEncoder(layer, depth)
    model = nn.Sequential(nn.Embedding(words, width), body, nn.Linear(width, words), nn.Flatten(0, 1))
    return model, torch.randint(words, (batch, length)), torch.randint(words, (batch * length,))


def gpt2_sized():
    return transformer(words=50257, width=768, heads=12, depth=12, batch=8, length=512)


def hundred_million():
    model = nn.Sequential(*(nn.Linear(2048, 2048) for _ in range(24)))
    return model, torch.randn(4, 2048), torch.randint(2048, (4,))


def chain(depth):
    model = nn.Sequential(*(layer for _ in range(depth) for layer in (nn.Linear(4, 4), nn.LayerNorm(4))))
    return model, torch.randn(2, 4), torch.randint(4, (2,))


def trainer(build, device="cpu", optimizer_class=torch.optim.Adam):
    model, inputs, labels = (part.to(device) for part in build())
    optimizer = optimizer_class(model.parameters(), lr=1e-4)

    def train(steps):
        for _ in range(steps):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(inputs), labels)
            loss.backward()
            optimizer.step()

    return train


def now(device):
    if device == "cpu":
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


def overhead(name, build, steps, device="cpu", rounds=ROUNDS):
    train = trainer(build, device)
    times = {contextlib.nullcontext: [], anomaly_detection: [], recording: []}
    for _ in range(rounds):
        for context, samples in times.items():
            with context():
                train(WARM_UP if context is recording else 2)
                start = now(device)
                train(steps)
                samples.append((now(device) - start) / steps)
    plain, anomaly, recorded = map(statistics.median, times.values())
    measured = (
        f"{(recorded - plain) / (anomaly - plain):.0%} of what detect_anomaly adds"
        f" (plain {plain * 1e3:.2f} ms, probe x{recorded / plain:.2f}, detect_anomaly x{anomaly / plain:.2f})"
    )
    return f"probe overhead per step, {name}", measured, "at most 50%"


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def print_peaks(kind, observed):
    """Runs in a process of its own, since a peak never comes down."""
    with recording() if observed == "recorded" else contextlib.nullcontext():
        train = (
            trainer(hundred_million, optimizer_class=torch.optim.SGD)
            if kind == "large"
            else trainer(tiny_mlp)
        )
        for steps in (5,) if kind == "large" else (2500, 7500):
            train(steps)
            print(peak())


def peaks(*arguments):
    # With a fixed threshold, glibc returns large blocks at once, and the peak does not vary from run to run.
    environment = {**os.environ, "MALLOC_MMAP_THRESHOLD_": "1048576"}
    done = subprocess.run(
        [sys.executable, __file__, *arguments], capture_output=True, check=True, env=environment
    )
    return [int(line) / 2**20 for line in done.stdout.split()]


def memory():
    (plain,), (recorded,) = peaks("large", "plain"), peaks("large", "recorded")
    measured = f"{recorded / plain - 1:+.1%} ({recorded:.0f} MB against {plain:.0f} MB)"
    yield "probe peak memory, 100 million parameters", measured, "at most +10%"
    early, late = peaks("long", "recorded")
    yield "probe memory, step 2,500 to step 10,000", f"{late - early:+.1f} MB", "flat"


def scaling():
    def seconds(depth):
        start = time.process_time()
        with recording():
            trainer(lambda: chain(depth))(8)
        return time.process_time() - start

    small, large = (min(seconds(depth) for _ in range(3)) for depth in (50, 500))
    return "probe time, ten times the graph nodes and parameters", f"x{large / small:.1f}", "at most x12"


def measure():
    """Rows of (what, measured, target)."""
    torch.set_num_threads(1)
    trainer(tiny_mlp)(1)
    gc.freeze()  # or a full collection of torch's own objects lands in one sample or another
    rows = [
        overhead("tiny MLP", tiny_mlp, steps=200),
        overhead("small CNN", small_cnn, steps=40),
        overhead("small transformer", transformer, steps=30),
        scaling(),
        *memory(),
    ]
    return [*rows, *on_gpu()] if torch.cuda.is_available() else rows


def on_gpu():
    card = torch.cuda.get_device_name()
    yield overhead(f"tiny MLP on {card}", tiny_mlp, steps=100, device="cuda", rounds=3)
    yield overhead(f"GPT-2-sized model on {card}", gpt2_sized, steps=10, device="cuda", rounds=3)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        print_peaks(*sys.argv[1:])
    else:
        for row in on_gpu() if sys.argv[1:] == ["--gpu"] else measure():
            print(*row, sep=" | ", flush=True)
