"""Fails unless two training runs learnt something, and wrote the same weights."""

import json
import sys
from pathlib import Path


def main(first: Path, second: Path) -> str | None:
    lines = (first / "metrics.jsonl").read_text().splitlines()
    losses = [record["loss"] for record in map(json.loads, lines) if record["kind"] == "step"]
    if not losses[-1] < 0.75 * losses[0]:
        return f"the loss did not fall: {losses}"
    hashes = {
        json.loads((run / "summary.json").read_text())["weights_sha256"] for run in (first, second)
    }
    if len(hashes) != 1:
        return f"the weights differ: {sorted(hashes)}"
    print(f"The loss fell from {losses[0]:.2f} to {losses[-1]:.2f}; both wrote {hashes.pop()}")
    return None


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
