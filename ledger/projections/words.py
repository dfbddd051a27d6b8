"""The tokens that a run is found by, and the tokens that a typed query asks for.

A plain token is a lowercase word. A field's is `:gpu:b200`, an axis's is `:m=256`, and an exact
name's is `:author=HASH`. Both databases index them as they stand, so both give the same answers.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import pairwise
from typing import NamedTuple

from ledger.manifests import Manifest

# Every token of these runs starts with the sign, which keeps them out of other searches.
SERVING, UNLISTED = "@", "#"
SIGNS = f":={SERVING}{UNLISTED}"
# Starts a word joined with a number. Otherwise a search for "submission", which is by prefix,
# would read one token for each "submission 123".
NUMBERED = "="

_FIELDS = {
    "gpu": ("gpu", "card", "hardware", "device", "arch", "architecture"),
    "dtype": ("dtype",),
    "author": ("author", "by"),
    "language": ("language", "lang"),
    "project": ("project",),
    "operation": ("operation", "op"),
}
_FIELD_OF = {spelling: field for field, spellings in _FIELDS.items() for spelling in spellings}
_FILLER_TEXT = (
    "a all an and any are at benchmark benchmarks best by card fast fastest find for from gpu gpus "
    "implementation implementations in is kernel kernels me my of on op operation result "
    "results run running runs shape show size the to using what which with written"
)
_FILLER = frozenset(_FILLER_TEXT.split())
_SYNONYMS = {
    "bfloat16": ("bf16",),
    "float16": ("fp16",),
    "float32": ("fp32",),
    "float64": ("fp64",),
    "float8": ("fp8",),
    "fp4": ("float4", "nvfp4", "mxfp4"),
    "matmul": ("gemm",),
    "attn": ("attention",),
    "ampere": ("sm80", "sm86"),
    "hopper": ("sm90",),
    "blackwell": ("sm100", "sm103", "sm120"),
}
_LONGEST_WORD = 64
_MOST_TOKENS = 1500  # of one run: a suite can have thousands of cases

_WORD = re.compile(r"[^\W_]+")
_ARCHITECTURE = re.compile(r"(?<![^\W_])sm[_ -](?=\d)")
_TIMES = re.compile(r"(?<=\d)[x×](?=\d)")
_MODEL_NUMBER = re.compile(r"(\D+\d+)\D+")
_AXIS_SUFFIX = re.compile(r"_(?:size|len|dim)\Z")
_CHUNK = re.compile(r'(?:([^\W\d]\w*)\s*([:=])\s*)?("[^"]*"|[^\s"]+)')
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")


class Term(NamedTuple):
    """One thing that a query asks for. A run must have one of the tokens."""

    typed: str
    tokens: tuple[str, ...]  # one that ends in * matches every token that starts so


@lru_cache(maxsize=8192)  # most names recur from run to run
def words_of(text: str) -> tuple[str, ...]:
    folded = unicodedata.normalize("NFKC", text).casefold()
    plain = _TIMES.sub(" ", _ARCHITECTURE.sub("sm", folded))
    return tuple(word[:_LONGEST_WORD] for word in _WORD.findall(plain))


@lru_cache(maxsize=8192)
def name_tokens(name: str, field: str = "") -> tuple[str, ...]:
    """Its words, and each two neighbours joined, so that "rms_norm" is found as "RMSNorm"."""
    words = words_of(name)
    tokens = list(words)
    for first, second in pairwise(words):
        if joined := _joined(first, second):
            tokens.append(NUMBERED + joined if second.isdigit() else joined)
    tokens += [stem[1] for word in words if (stem := _MODEL_NUMBER.fullmatch(word))]  # MI300(X)
    return (*tokens, *(f":{field}:{token}" for token in tokens if field))


@lru_cache(maxsize=8192)
def exact_token(field: str, value: str) -> str:
    return f":{field}={blake2b(value.encode(), digest_size=8).hexdigest()}"


@lru_cache(maxsize=8192)
def operation_token(name: str) -> str:
    """For an operation's whole name or family, however it is spelled."""
    return exact_token("operation", "".join(words_of(name)))


def shape_tokens(manifest: Manifest) -> list[str]:
    """The dtypes and sizes that an operation or a workload fixes."""
    spec = manifest.spec
    if manifest.kind == "OperationSpec":
        tensors = [argument.get("tensor", {}) for argument in (*spec["inputs"], *spec["outputs"])]
        sizes = [(name, axis["value"]) for name, axis in spec["axes"].items() if "value" in axis]
    else:
        tensors = list(spec.get("tensors", {}).values())
        sizes = [size for case in spec.get("cases", [spec]) for size in case["axes"].items()]
    dtypes = dict.fromkeys(tensor["dtype"] for tensor in tensors if "dtype" in tensor)
    tokens = [token for dtype in dtypes for token in name_tokens(dtype, "dtype")]
    for name, size in dict.fromkeys(sizes):
        tokens += _size_tokens(name, size)
    return tokens


@lru_cache(maxsize=8192)
def _size_tokens(name: str, size: int) -> tuple[str, ...]:
    named = (_axis_token(spelling, size) for spelling in (name, _AXIS_SUFFIX.sub("", name)))
    return (*named, *(() if name == "seed" else (*words_of(str(size)), *words_of(name))))


def _axis_token(name: str, size: object) -> str:
    return f":{''.join(words_of(name))[:_LONGEST_WORD]}={'x'.join(words_of(str(size)))}"


def document(tokens: Iterable[str], sign: str = "") -> str:
    """What the index holds of one run."""
    return sign + f" {sign}".join(list(dict.fromkeys(tokens))[:_MOST_TOKENS])


def parse_query(text: str) -> list[Term]:
    """Filler words are dropped, unless the query has nothing else."""
    chunks = _CHUNK.findall(_THOUSANDS.sub("", text))
    meaningful = [
        (name, sign, value)
        for name, sign, value in chunks
        if name or value.casefold().strip(".,?!") not in _FILLER
    ]
    return list(_terms(meaningful)) or list(_terms(chunks))


def _terms(chunks: Sequence[tuple[str, str, str]]) -> Iterator[Term]:
    plain = []
    for name, sign, value in chunks:
        typed, words = f"{name}{sign}{value}", words_of(value)
        if words and (field := _FIELD_OF.get(name.casefold())):
            yield from field_terms(field, value, typed)
        elif name and len(words) == 1 and words[0].isdecimal():
            yield Term(typed, (_axis_token(name, words[0]),))
        else:
            plain.append(typed)
    typed_as = {word: chunk for chunk in reversed(plain) for word in words_of(chunk)}
    words = words_of(" ".join(plain))
    for word, spellings in zip(words, _spellings(words), strict=True):
        yield Term(typed_as.get(word, word), tuple(map(_or_longer, spellings)))


def field_terms(field: str, value: str, typed: str) -> Iterator[Term]:
    """A field takes whole words, but an operation's may be cut short."""
    for spellings in _spellings(words_of(value)):
        wanted = map(_or_longer, spellings) if field == "operation" else spellings
        yield Term(typed, tuple(f":{field}:{spelling}" for spelling in wanted))


def _spellings(words: Sequence[str]) -> Iterator[list[str]]:
    """For each word: itself, its synonyms, and itself joined with either neighbour."""
    for at, word in enumerate(words):
        pairs = pairwise(words[max(at - 1, 0) : at + 2])
        joined = filter(None, (_joined(*pair) for pair in pairs))
        spellings = [word, *_SYNONYMS.get(word, ()), *joined]
        numbered = (one for one in spellings if one[-1].isdigit() and not one.isdigit())
        yield [*spellings, *(NUMBERED + one for one in numbered)]


def _joined(first: str, second: str) -> str | None:
    """Two numbers would run together into a third."""
    is_number = first[-1].isdigit() and second[0].isdigit()
    return None if is_number else first + second


def _or_longer(word: str) -> str:
    """A word matches those that it starts, but 256 is not 2560, nor L4 an L40S."""
    return word if word[-1].isdigit() else f"{word}*"
