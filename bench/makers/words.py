"""Seeded text with the skewed word frequencies of real writing."""

import numpy as np
import polars as pl

SYLLABLES = [onset + vowel + coda for onset in "bcdfghklmnprstvw" for vowel in "aeiou" for coda in ["", "n", "r", "s"]]
ACCENTED = ["sé", "ña", "rü", "lø", "çà"]


def vocabulary(random: np.random.Generator, size: int) -> pl.Series:
    syllables = np.array(SYLLABLES + ACCENTED)
    return pl.Series(["".join(random.choice(syllables, random.integers(1, 4))) for _ in range(size)])


def skewed(random: np.random.Generator, values: pl.Series, rows: int) -> pl.Series:
    """Draws by Zipf's law: the n-th value is n times rarer than the first."""
    weights = 1 / np.arange(1, len(values) + 1)
    return values.gather(random.choice(len(values), rows, p=weights / weights.sum()))


def phrases(random: np.random.Generator, words: pl.Series, rows: int, least: int, most: int) -> pl.Series:
    owners = np.repeat(np.arange(rows), random.integers(least, most + 1, rows))
    frame = pl.DataFrame({"row": owners, "word": skewed(random, words, len(owners))})
    return frame.group_by("row", maintain_order=True).agg(pl.col("word").str.join(" "))["word"]


def with_nulls(random: np.random.Generator, values: pl.Series, share: float) -> pl.Series:
    return values.scatter(np.flatnonzero(random.random(len(values)) < share), None)
