"""The kernels' random draws in plain Python."""

import math

ROTATIONS = [(10, 26), (11, 21), (13, 27), (23, 5), (6, 20), (17, 11), (25, 10), (18, 20)]
WORD = 2**32


def threefry(counter, key):
    """Threefry-4x32 with 13 rounds."""
    keys = [*key, 0x1BD11BDA ^ key[0] ^ key[1] ^ key[2] ^ key[3]]
    x = [(c + k) % WORD for c, k in zip(counter, key, strict=True)]
    for step in range(13):
        for (a, b), turn in zip([(0, 3), (2, 1)] if step % 2 else [(0, 1), (2, 3)], ROTATIONS[step % 8], strict=True):
            x[a] = (x[a] + x[b]) % WORD
            x[b] = (x[b] << turn | x[b] >> (32 - turn)) % WORD ^ x[a]
        if step % 4 == 3:
            injection = step // 4 + 1
            x = [(x[i] + keys[(injection + i) % 5] + injection * (i == 3)) % WORD for i in range(4)]
    return x


def unit(word):
    return ((word >> 9) + 0.5) / 2**23


class Draws:
    def __init__(self, key, sweep):
        self.key, self.sweep = [int(key[0]), int(key[1]), 0, 0], sweep

    def words(self, purpose, index, attempt=0):
        return threefry([index, self.sweep, purpose, attempt], self.key)

    def uniform(self, *counter):
        return unit(self.words(*counter)[2])

    def normal(self, *counter):
        first, second, _, _ = self.words(*counter)
        signed = (second + WORD // 2) % WORD - WORD // 2
        return math.sqrt(-2 * math.log(unit(first))) * math.sin(math.pi * signed / WORD)

    def gamma(self, shape, purpose, index):
        d = shape - 1 / 3
        for attempt in range(64):
            x = self.normal(purpose, index, attempt)
            v = (1 + x / math.sqrt(9 * d)) ** 3
            if v > 0 and math.log(self.uniform(purpose, index, attempt)) < x * x / 2 + d * (1 - v + math.log(v)):
                return d * v
        raise AssertionError("no draw was accepted")
