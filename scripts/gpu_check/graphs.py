"""A step that is replayed as a CUDA graph must give the bits of one that is not."""

from .bench import Bench
from .runner import Command, require
from .trainings import require_same_weights, train

# Two are eager, two are checked by the trainer, and the rest are plain replays.
STEPS_ON_STAND_IN = 7


def require_graph(output: str) -> None:
    """A trainer that gives its graph up says so, but ends well and with the right bits."""
    for line in output.splitlines():
        if "CUDA graph" in line:
            require("warning" not in line and "eagerly" not in line, line)


def compare_with_eager(bench: Bench, name: str, *flags: str, under: Command = ()) -> None:
    steps = STEPS_ON_STAND_IN if bench.is_stand_in else bench.workload.steps
    with bench.runner.check(f"CUDA graphs {name}") as passed:
        replayed = train(bench, steps, "--device=cuda", *flags, under=under)
        require_graph(bench.runner.last_output)
        require("replayed as a CUDA graph" in bench.runner.last_output, "it tried no CUDA graph")
        eager = train(bench, steps, "--device=cuda", *flags, "--no-cuda-graph", under=under)
        passed.detail = require_same_weights(replayed, eager, "--no-cuda-graph")


def check_graphs(bench: Bench) -> None:
    """With augmentation, whose random choices a replay must not repeat."""
    for precision in ("tf32", "bf16", "fp16") if bench.has_bf16_and_tf32 else ("fp32", "fp16"):
        flags = [f"--precision={precision}", "--no-augment=false"]
        compare_with_eager(bench, f"in {precision}", *flags)
    if bench.gpus > 1:
        launch: Command = [bench.programs.lockstep, "launch", "-n", "2", "--"]
        flags = ["--dist-backend=nccl", "--dist-timeout=30"]
        compare_with_eager(bench, "on two ranks", *flags, under=launch)
