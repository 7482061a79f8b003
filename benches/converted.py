"""Makes a tokenizer.json of a rank file, in the form that Llama 3 has on the hub."""

import itertools
from pathlib import Path

import reference
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers

PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]


def tokenizer_json(name: str) -> Path:
    """Its merges are every way to make each token of two others, in the order of the tokens."""
    path = reference.ROOT / "target" / f"{name}-converted" / "tokenizer.json"
    if path.exists():
        return path
    stand_ins = itertools.count(0x100)
    letters = [chr(byte if byte in PRINTABLE else next(stand_ins)) for byte in range(256)]
    encoding = reference.makers_encoding(name)
    ranks = encoding._mergeable_ranks
    ids = {"".join(letters[byte] for byte in token): id for token, id in ranks.items()}
    pairs = ((token[:cut], token[cut:]) for token in ids for cut in range(1, len(token)))
    merges = [(left, right) for left, right in pairs if left in ids and right in ids]
    merges.sort(key=lambda pair: (ids[pair[0] + pair[1]], ids[pair[0]], ids[pair[1]]))

    tokenizer = Tokenizer(models.BPE(ids, merges, ignore_merges=True))
    split = pre_tokenizers.Split(Regex(encoding._pat_str), "isolated")
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, spell])
    tokenizer.decoder = decoders.ByteLevel()
    special = sorted(encoding.special_tokens_set, key=encoding.encode_single_token)
    tokenizer.add_special_tokens([AddedToken(text, normalized=False) for text in special])
    path.parent.mkdir()
    (path.parent / "tokenizer_config.json").write_text('{"eos_token": "<|end_of_text|>"}')
    tokenizer.save(str(path))
    return path
