import jax
import numpy as np
import pytest
import scipy.stats
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

from jgnnmi.keys import ChaChaRng, as_key
from jgnnmi.privacy.noise import standard_normal
from jgnnmi.seeds import Randomness, Secret

WORDS = np.random.default_rng(0).integers(2**32, size=8, dtype=np.uint32)


def openssl_stream(nonce, count):
    cipher = algorithms.ChaCha20(WORDS.tobytes(), np.array([0, nonce, 0, 0], "<u4").tobytes())
    return np.frombuffer(Cipher(cipher, None).encryptor().update(bytes(4 * count)), "<u4")


def test_a_long_keys_draws_and_children_are_openssls_chacha20():
    key = as_key(WORDS)
    drawn = jax.random.bits(key, (7, 11), np.uint32)
    np.testing.assert_array_equal(drawn.ravel(), openssl_stream(0, 77))
    children = jax.random.key_data(jax.random.split(key, 5))
    np.testing.assert_array_equal(children.ravel(), openssl_stream(1, 40))
    folded = jax.random.key_data(jax.random.fold_in(key, 3))
    np.testing.assert_array_equal(folded, openssl_stream(2, 64)[48:56])


def test_the_edges_generator_is_the_same_stream_and_uses_no_word_twice():
    rng = ChaChaRng(WORDS)
    drawn = np.concatenate([rng.words(count) for count in (0, 5, 8187, 1, 20_000, 3)])
    np.testing.assert_array_equal(drawn.view(np.uint32), openssl_stream(0, 2 * len(drawn)))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.random(1)[0],
        lambda rng: rng.laplace(scale=3.0),
        lambda rng: rng.binomial(5, 0.3),
        lambda rng: rng.binomial(10**12, 1e-7),
        lambda rng: rng.permutation(4) @ 4 ** np.arange(4),
        lambda rng: np.sum(2 ** rng.choice(6, 3, replace=False)),
        lambda rng: np.sum(2 ** rng.choice(6, 5, replace=False)),
        lambda rng: rng.choice(3 * 10**12, 2, replace=False).max(),
    ],
)
def test_the_edges_generator_has_numpys_distributions(draw):
    ours, numpys = (
        [draw(rng) for _ in range(3000)] for rng in (ChaChaRng(WORDS), np.random.default_rng(0))
    )
    assert scipy.stats.ks_2samp(ours, numpys, method="asymp").pvalue > 0.001


def test_every_word_of_a_long_key_decides_normal_noise():
    keys = WORDS ^ np.eye(9, 8, dtype=np.uint32)
    noise = np.asarray(jax.vmap(lambda key: standard_normal(as_key(key), (4000,)))(keys))
    assert np.abs(np.corrcoef(noise) - np.eye(9)).max() < 0.06
    assert scipy.stats.kstest(noise.ravel(), "norm").pvalue > 0.01


@pytest.mark.parametrize("draw", [Secret.from_entropy, lambda: Randomness.from_entropy().secret])
def test_the_systems_secrets_are_long_and_new(draw):
    first, second = draw(), draw()
    assert first.rng.bit_generator.seed_seq.entropy.bit_length() > 200
    assert first.draw_key().nbytes == 32
    assert (first.draw_key() != second.draw_key()).sum() > 6
