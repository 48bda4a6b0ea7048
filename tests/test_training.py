import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import rnnpred as rp

KEY = jax.random.key(0)
INPUTS = np.float32(np.random.default_rng(0).normal(size=(32, 3)))
DATA = INPUTS, INPUTS @ np.float32([1, -2, 3])


def squared_error(w, data):
    return jnp.mean((data[0] @ w - data[1]) ** 2)


def batch_loss(w, data, key):
    rows = jax.random.randint(key, (4,), 0, len(data[0]))
    return squared_error(w, (data[0][rows], data[1][rows]))


def climb(start, key=KEY, validate=lambda w, _: jnp.abs(w - 3), **options):
    """Every step adds 1 to the weight. By default the best weight is 3."""
    return rp.fit(
        jnp.float32(start), lambda w, *_: -w, None, optax.sgd(1), key, validate=validate, **options
    )


def test_it_equals_a_plain_loop():
    optimiser, w, key = optax.sgd(0.02, momentum=0.5), jnp.zeros(3), KEY
    options = {"epochs": 4, "steps": 3, "validate": squared_error}
    fitted = rp.fit(w, batch_loss, DATA, optimiser, key, **options)

    slope = jax.jit(jax.grad(batch_loss))
    state, errors = optimiser.init(w), [squared_error(w, DATA)]
    for _ in range(4):
        key, *keys = jax.random.split(key, 4)
        for batch_key in keys:
            change, state = optimiser.update(slope(w, DATA, batch_key), state)
            w += change
        errors.append(squared_error(w, DATA))
    np.testing.assert_allclose(fitted.errors, errors, rtol=1e-5)
    np.testing.assert_allclose(fitted.model, w, rtol=1e-5)


def test_runs_at_once_equal_separate_runs_with_their_own_untrained_arrays():
    def train(model, key):
        return rp.fit(
            model,
            lambda model, data, key: batch_loss(model[0][model[1]], data, key),
            DATA,
            optax.sgd(0.05, momentum=0.5),
            key,
            epochs=3,
            steps=2,
            validate=lambda model, data: squared_error(model[0][model[1]], data),
        )

    keys, weights, orders = jax.random.split(KEY), INPUTS[:2], np.array([[0, 1, 2], [2, 0, 1]])
    together = train((weights, orders), keys)
    np.testing.assert_array_equal(together.model[1], orders)
    for i, key in enumerate(keys):
        alone = train((weights[i], orders[i]), key)
        np.testing.assert_allclose(together.errors[i], alone.errors, rtol=1e-5)
        np.testing.assert_allclose(together.model[0][i], alone.model[0], rtol=1e-5)


def test_early_stopping_returns_the_best_epoch():
    seen = []
    fitted = climb(0, epochs=50, patience=2, progress=seen.append)
    assert fitted.errors.tolist() == [3, 2, 1, 0, 1, 2]
    assert fitted.model == 3
    assert seen == [2, 1, 0, 1, 2]


def test_a_stopped_run_stays_stopped_while_others_go_on():
    def two_valleys(w, _):
        return jnp.minimum(jnp.abs(w - 3), jnp.abs(w - 7) - 1)

    fitted = climb([3, 0], jax.random.split(KEY), two_valleys, epochs=50, patience=1)
    np.testing.assert_array_equal(fitted.errors, [[0, 1, *[np.nan] * 3], [3, 2, 1, 0, 1]])
    assert fitted.model.tolist() == [3, 3]


def test_without_validation_the_last_epoch_is_returned():
    assert climb(0, validate=None, epochs=4, steps=2, patience=1).model == 8


def test_an_error_that_starts_undefined_is_beaten():
    assert climb(0, validate=lambda w, _: jnp.abs(w - 3) * w / w, epochs=5).model == 3


@pytest.mark.parametrize("name", ["epochs", "steps", "patience"])
def test_counts_below_1_are_refused(name):
    with pytest.raises(ValueError, match=name):
        climb(0, **{"epochs": 1, name: 0})


def fit_until_nan(start, key=KEY, optimiser=None, **options):
    """Every step adds 1 to the weight, and the loss is NaN at a weight of 5."""

    def loss(w, *_):
        return -w * jnp.where(w == 5, jnp.nan, 1.0)

    return rp.fit(jnp.float32(start), loss, None, optimiser or optax.sgd(1), key, **options)


def test_training_loss_is_reported_without_validation():
    reported = []
    fitted = climb(0, validate=None, epochs=3, steps=2, progress=reported.append)
    assert fitted.losses.tolist() == reported == [-0.5, -2.5, -4.5]
    assert not fitted.diverged


@pytest.mark.parametrize("validate", [None, lambda w, _: -w])
def test_nan_loss_is_an_error_that_names_the_step(validate):
    with pytest.raises(ValueError, match="at step 6, in epoch 2"):
        fit_until_nan(0, epochs=5, steps=4, validate=validate)


def test_nan_gradient_of_a_finite_loss_is_an_error():
    with pytest.raises(ValueError, match="at step 1,"):
        rp.fit(jnp.zeros(2), lambda w, *_: jnp.linalg.norm(w), None, optax.sgd(1), KEY, epochs=1)


def test_validation_that_is_never_a_number_is_an_error():
    with pytest.raises(ValueError, match="validate returned NaN"):
        climb(0, validate=lambda w, _: w * jnp.nan, epochs=2)


def test_only_the_run_with_a_nan_loss_fails():
    with pytest.warns(RuntimeWarning, match="1 of 2 runs failed; in run 1, .* at step 4,"):
        fitted = fit_until_nan([0.5, 2], jax.random.split(KEY), epochs=3, steps=2)
    assert fitted.diverged.tolist() == [False, True]
    assert fitted.model.tolist() == [6.5, 4]
    np.testing.assert_array_equal(fitted.losses, [[-1, -3, -5], [-2.5, np.nan, np.nan]])


def test_optimiser_that_skips_nan_batches_goes_on():
    fitted = fit_until_nan(3, optimiser=optax.apply_if_finite(optax.sgd(1), 10), epochs=1, steps=4)
    assert (fitted.model, fitted.losses.tolist()) == (5, [-3.5])
