"""Checks that Lockstep and PyTorch's DDP make the same update from the same weights.

Both train on three ranks with shuffling on. The figure is the L2 distance between the two updates,
over the length of PyTorch's. Training is chaotic, so only the first steps can be compared.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from processes import lockstep_command, pytorch_command, run_ranks
from safetensors.torch import load_file, save_file
from torch_models import make_model

RANKS = 3
SAMPLES_PER_RANK = 8


@dataclass(frozen=True)
class Case:
    dataset: str
    channels: int
    arch: str
    steps: int
    limit: float
    optimizer: str = "sgd"


CASES = [
    Case("mnist", 1, "lenet", 10, 5e-3),
    Case("cifar10", 3, "resnet18", 1, 2e-2),
    Case("cifar10", 3, "vit_tiny", 3, 1e-3),
    Case("cifar10", 3, "vit_tiny", 3, 1e-3, "adamw"),
]


def relative_errors(case: Case, data: Path, seed: int, folder: Path) -> dict[str, float]:
    """For the parameters, and for batch norm's running statistics if there are any."""
    model = make_model(case.arch, case.channels, seed)
    start = folder / "start.safetensors"
    save_file(model.state_dict(), start)
    flags = [str(data), f"--arch={case.arch}", f"--max-steps={case.steps}", f"--seed={seed}"]
    flags += [f"--global-batch-size={RANKS * SAMPLES_PER_RANK}", f"--init-from={start}"]
    flags += [f"--optimizer={case.optimizer}"]
    run_ranks([*lockstep_command(case.dataset), "--no-augment", *flags], RANKS, folder / "ours")
    run_ranks([*pytorch_command(case.dataset), *flags], RANKS, folder / "theirs")

    before = load_file(start)
    ours, theirs = (load_file(folder / name / "model.safetensors") for name in ("ours", "theirs"))
    model.load_state_dict(ours, strict=True)

    def error(names: list[str]) -> float:
        difference = torch.cat([(ours[name] - theirs[name]).double().flatten() for name in names])
        update = torch.cat([(theirs[name] - before[name]).double().flatten() for name in names])
        return float(difference.norm() / update.norm())

    groups = {"weights": dict(model.named_parameters()), "buffers": dict(model.named_buffers())}
    return {kind: error(list(tensors)) for kind, tensors in groups.items() if tensors}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder above MNIST and CIFAR-10's binary files")
    parser.add_argument("--seed", type=int, default=1)
    archs = sorted({case.arch for case in CASES})
    parser.add_argument("--archs", nargs="+", choices=archs, default=archs)
    args = parser.parse_args()

    print(f"PyTorch {torch.__version__}, {RANKS} ranks x {SAMPLES_PER_RANK} samples")
    passed = True
    for case in (case for case in CASES if case.arch in args.archs):
        with tempfile.TemporaryDirectory() as folder:
            errors = relative_errors(case, args.data, args.seed, Path(folder))
        for kind, error in errors.items():
            verdict = "ok" if error <= case.limit else "FAILED"
            passed &= error <= case.limit
            title = f"{case.arch} {kind} after {case.optimizer} step {case.steps}"
            print(f"{title:<36} {error:.1e}  (limit {case.limit:.0e})  {verdict}", flush=True)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
