"""Train the mixture's shipped gate, on LibriSpeech and what gather_gate_speech.py gets."""

import dataclasses
from pathlib import Path

import jax
import numpy as np
import tyro
from safetensors.numpy import save
from tqdm import tqdm

import rnnpred as rp
from rnnpred.data.output import replacing
from rnnpred.online.mixture.gate import SHIPPED


def main(
    folders: tyro.conf.Positional[list[Path]],
    out: Path = SHIPPED,
    afresh: bool = True,
    steps: int = 110_000,
    streams: int = 128,
    learning_rate: float = 0.005,
    seed: int = 0,
    checkpoint: Path = Path("gate.checkpoint"),
) -> None:
    """Write the gate's arrays to `out`. After an interruption, the same command carries on.

    With `--no-afresh`, training starts from the shipped gate.
    """
    gains = []
    with tqdm(unit="step", mininterval=5) as bar:

        def on_step(gain: jax.Array) -> None:
            gains.append(gain)
            if len(gains) == 1000:
                bar.set_postfix_str(f"{np.mean(jax.device_get(gains)):.3f} dB", refresh=False)
                bar.update(len(gains))
                gains.clear()

        gate = rp.train_gate(
            [utterance for folder in folders for utterance in rp.corpus(folder)],
            rp.Gate.untrained(jax.random.key(seed)) if afresh else None,
            steps=steps,
            streams=streams,
            learning_rate=learning_rate,
            seed=seed,
            checkpoint=checkpoint,
            progress=on_step,
        )
    with replacing(out) as draft:
        draft.write_bytes(save(jax.device_get(dataclasses.asdict(gate))))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
