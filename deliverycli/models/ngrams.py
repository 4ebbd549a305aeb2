"""Texts as sparse rows of n-grams: the whole text, words, pairs of words, and runs of letters in a word."""

import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deliverycli.arrays import Floats, Ints
from deliverycli.kernels.compiling import kernel, part

BUCKETS = 2**20
"""An n-gram is known by its hash, which lies below this. The hash is part of the stored format."""
MAX_CHARACTERS = 5_000  # of one text; the rest is not read

Buckets = NDArray[np.int32]

_SHORTEST_RUN = 3  # characters, counting the spaces around a word
_LONGEST_RUN = 4
_MOST_PER_CHARACTER = 4  # two runs start at it, and at most a word and a pair end there
_SPACE = ord(" ")
# The signs that stay tell products apart, as in "S9+".
_SEPARATORS = str.maketrans(dict.fromkeys(set(string.punctuation) - set("+#%"), " "))
# Thai, Lao, Myanmar, Khmer, kana and Chinese characters. Their words have no spaces, so each counts as one.
_UNSPACED = re.compile("([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff])")


class Bags(NamedTuple):
    """A sparse matrix with a row for each text. Its entries are `weights[grams]`, scaled to length 1."""

    starts: Ints  # of each text in `grams`, and then the end
    grams: Buckets  # places in `weights`
    weights: Floats

    def times(self, loadings: Floats) -> Floats:
        """This matrix times `loadings`, from the shape (grams, columns) to (texts, columns)."""
        product = np.zeros((len(self.starts) - 1, loadings.shape[1]))
        _multiply(self.starts, self.grams, self.weights, np.ascontiguousarray(loadings), product, False)
        return product

    def transposed_times(self, values: Floats) -> Floats:
        """Its transpose times `values`, from the shape (texts, columns) to (grams, columns)."""
        product = np.zeros((len(self.weights), values.shape[1]))
        _multiply(self.starts, self.grams, self.weights, np.ascontiguousarray(values), product, True)
        return product


def find_grams(texts: Sequence[str], places: Buckets) -> tuple[Ints, Buckets]:
    """Hash the texts' n-grams into `Bags.starts` and `Bags.grams`.

    `places` has each bucket's place in the vocabulary, or -1 to leave it out.
    """
    padded = [f" {' '.join(_words(text))} " for text in texts]
    characters = np.frombuffer("".join(padded).encode("utf-32-le", "replace"), "<u4")
    ends = np.cumsum([0, *map(len, padded)])
    starts, grams = np.zeros(len(ends), np.int64), np.empty(_MOST_PER_CHARACTER * len(characters), np.int32)
    _find(characters, ends, places, starts, grams)
    return starts, grams[: starts[-1]]


def _words(text: str) -> list[str]:
    text = text[:MAX_CHARACTERS].casefold().translate(_SEPARATORS)
    return (text if text.isascii() else " ".join(_UNSPACED.split(text))).split()


@part
def _add(characters: NDArray[Any], first: int, end: int, places: Buckets, grams: Buckets, found: int) -> int:
    """Appends the n-gram, by its FNV-1a hash, and gives the new count."""
    hashed = 0x811C9DC5
    for position in range(first, end):
        hashed = ((hashed ^ characters[position]) * 0x01000193) & 0xFFFFFFFF
    grams[found] = places[(hashed ^ (hashed >> 20)) % BUCKETS]
    return found + 1 if grams[found] >= 0 else found


@kernel
def _find(characters: NDArray[Any], ends: Ints, places: Buckets, starts: Ints, grams: Buckets) -> None:
    """Fill `starts` and `grams` from the texts' code points, where each word lies between two spaces."""
    found = 0
    for text in range(len(ends) - 1):
        found = _add(characters, ends[text], ends[text + 1], places, grams, found)
        earlier = last = ends[text]  # the spaces before the previous word, and before this one
        for space in range(ends[text] + 1, ends[text + 1]):
            if characters[space] != _SPACE:
                continue
            found = _add(characters, last, space + 1, places, grams, found)
            if earlier < last:
                found = _add(characters, earlier, space + 1, places, grams, found)
            for length in range(_SHORTEST_RUN, min(_LONGEST_RUN, space - last) + 1):
                for first in range(last, space + 2 - length):
                    found = _add(characters, first, first + length, places, grams, found)
            earlier, last = last, space
        starts[text + 1] = found


@kernel
def _multiply(
    starts: Ints, grams: Buckets, weights: Floats, given: Floats, product: Floats, transposed: bool
) -> None:
    """Add to `product` the sparse matrix, or its transpose, times `given`."""
    for text in range(len(starts) - 1):
        own, squares = grams[starts[text] : starts[text + 1]], 0.0
        for gram in own:
            squares += weights[gram] * weights[gram]
        scale = 1 / np.sqrt(squares)
        for gram in own:
            source, total = (given[text], product[gram]) if transposed else (given[gram], product[text])
            entry = weights[gram] * scale
            for column in range(len(source)):
                total[column] += entry * source[column]
