"""The mixture's gain against its cost at each hop, beside `rls`, on TIMIT's test split."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import tyro
from timer import fastest

import rnnpred as rp
from rnnpred.tables import as_text

sys.path.insert(0, str(Path(__file__).parents[2]))  # the experiments are not installed
from experiments import protocol


def main(
    timit: tyro.conf.Positional[Path], hops: tuple[int, ...] = (1, 2, 4, 8), rounds: int = 20
) -> None:
    """Gains are means over the sentences. Times are for the first, without compilation."""
    report = protocol.sides(protocol.opened(timit), 1, 0, False).report
    speech = [protocol.samples_of(signal) for signal in report]
    models = {"rls": rp.preset("rls")} | {f"hop={h}": rp.preset("mixture", hop=h) for h in hops}
    times = fastest({name: partial(rp.predict, m, speech[0]) for name, m in models.items()}, rounds)
    rows = []
    for name, model in models.items():
        gain = np.mean([rp.prediction_gain(x, rp.predict(model, x).error) for x in speech])
        rows.append((name, gain, 1e9 * times[name] / len(speech[0]), times[name] / times["rls"]))
    print(as_text(("", "gain (dB)", "ns per sample", "times rls"), rows))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
