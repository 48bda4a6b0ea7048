"""Time table 1's plain network at many seeds at once, beside as many scikit-learn fits.

Needs the `bench` extra. Both sides have the same data, sizes, batch size and epochs, and run plain
SGD. Our time includes compilation, and a validation pass after every epoch that scikit-learn does
not make. Its outputs are linear where ours are sigmoids, so it has a learning rate of its own,
and they are clipped to [0, 1] for scoring. Give it a corpus: the demo clips fill only a part of
table 1's training set, and leave little to time but compilation.
"""

import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import tyro
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from timer import timed

from rnnpred import trials
from rnnpred.tables import as_text

sys.path.insert(0, str(Path(__file__).parents[2]))  # the experiments are not installed
from experiments.wavelet_table import BLOCK, Config, split


def main(
    corpus: Path | None = None,
    runs: int = Config.runs,
    epochs: int = Config.epochs,
    rate: float = 4.0,
    their_rate: float = 0.25,
) -> None:
    """Print both times, their ratio, and each side's test error as a check that both learned."""
    config = Config(corpus, runs=runs, epochs=epochs)
    training, validation, test = split(config)
    jax.config.update("jax_enable_compilation_cache", False)
    warnings.simplefilter("ignore", ConvergenceWarning)
    trial = trials.Trial(training, config.hidden, config.batch, epochs)
    arm = trials.Arm("plain", trials.scaled_head(BLOCK))
    regressors = [
        MLPRegressor(
            hidden_layer_sizes=(config.hidden,),
            activation="logistic",
            solver="sgd",
            alpha=0,
            batch_size=config.batch,
            learning_rate_init=their_rate,
            momentum=0,
            nesterovs_momentum=False,
            max_iter=epochs,
            n_iter_no_change=epochs,
            random_state=seed,
        )
        for seed in range(runs)
    ]

    our_time, networks = timed(lambda: trial.run(arm, [rate], range(runs), validation).model)
    their_time, fitted = timed(lambda: [regressor.fit(*training) for regressor in regressors])
    outputs = np.clip([regressor.predict(test.inputs) for regressor in fitted], 0, 1)
    rows = [
        ("rnnpred", our_time, 100 * float(trials.absolute_errors(networks, test).mean())),
        ("scikit-learn", their_time, 100 * float(np.abs(outputs - test.targets).mean())),
    ]
    blocks, inputs = training.inputs.shape
    print(
        f"JAX {jax.__version__}. {runs} runs of {epochs} epochs over {blocks} blocks, "
        f"{config.batch} at a time; layers of {inputs}, {config.hidden} and {BLOCK}\n"
    )
    print(as_text(("library", "seconds", "mean test error (%)"), rows))
    print(f"\nratio {their_time / our_time:.1f}")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
