"""The reference tokenizers that the benchmark and the interop tests compare tokmill with."""

import functools
import importlib
import importlib.metadata
import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import tiktoken
import tiktoken.load
from huggingface_hub import hf_hub_download

import tokenizers

ROOT = Path(__file__).resolve().parent.parent
BUILT_IN = ("gpt2", "cl100k_base", "o200k_base", "o200k_harmony")
# Short names for the files in their makers' packages.
PACKAGED = {
    "llama3": ("llama-models", "llama_models/llama3/tokenizer.model"),
    "llama4": ("llama-models", "llama_models/llama4/tokenizer.model"),
    "qwen": ("dashscope", "dashscope/resources/qwen.tiktoken"),
    "tekken": ("mistral-common", "mistral_common/data/tekken_240911.json"),
    "mistral": ("mistral-common", "mistral_common/data/tokenizer.model.v1"),
    "mistral-v7": (
        "mistral-common",
        "mistral_common/data/mistral_instruct_tokenizer_241114.model.v7",
    ),
}
RANKED = ("llama3", "llama4", "qwen")


@functools.cache
def rank_files() -> Path:
    """The folder of OpenAI's vocabulary files in the tiktoken-rs crate."""
    command = [
        "cargo",
        "metadata",
        "--format-version=1",
        "--locked",
        "--filter-platform=host-tuple",
    ]
    packages = json.loads(subprocess.check_output(command, cwd=ROOT))["packages"]
    crate = next(package for package in packages if package["name"] == "tiktoken-rs")
    return Path(crate["manifest_path"]).parent / "assets"


def tiktoken_name(name: str) -> str:
    """r50k_base is GPT-2's vocabulary and pattern, as a rank file."""
    return "r50k_base" if name == "gpt2" else name


def load_tiktoken(name: str) -> tiktoken.Encoding:
    """Needs no network. tiktoken still checks each file against the hash that it expects."""

    def read_file(blobpath: str) -> bytes:
        return (rank_files() / blobpath.rsplit("/", 1)[-1]).read_bytes()

    os.environ["TIKTOKEN_CACHE_DIR"] = str(ROOT / "target" / "tiktoken")
    tiktoken.load.read_file = read_file
    return tiktoken.get_encoding(tiktoken_name(name))


def tokenizer_json(name: str) -> Path:
    """The file behind a path, a folder or a hub id."""
    path = Path(name)
    if path.exists():
        return path / "tokenizer.json" if path.is_dir() else path
    hub_id = "openai-community/gpt2" if name == "gpt2" else name
    return Path(hf_hub_download(hub_id, "tokenizer.json"))


def argument(name: str) -> str:
    """What tokmill's -t takes for this name."""
    if name not in PACKAGED:
        return name
    package, file = PACKAGED[name]
    return str(importlib.metadata.distribution(package).locate_file(file))


def is_sentencepiece(name: str) -> bool:
    return (name.startswith("mistral") and name in PACKAGED) or name.endswith(".model")


def makers_encoding(name: str) -> tiktoken.Encoding:
    """One of RANKED, as its maker's code sets it up."""
    if name == "qwen":
        qwen = importlib.import_module("dashscope.tokenizers.qwen_tokenizer")
        encoding: tiktoken.Encoding = qwen.QwenTokenizer(argument(name))._tokenizer
    else:
        llama = importlib.import_module(f"llama_models.{name}.tokenizer")
        encoding = llama.Tokenizer(Path(argument(name))).model
    return encoding


def without_special_pieces(path: Path) -> str:
    """A tokenizer.json whose Unigram model, if it has one, cannot find a quoted special token."""
    file = json.loads(path.read_bytes())
    special = {token["content"] for token in file["added_tokens"] if token["special"]}
    if isinstance(file["model"]["vocab"], list):
        for piece in file["model"]["vocab"]:
            if piece[0] in special:
                # No space reaches such a model.
                piece[0] = f" {piece[0]}"
    return json.dumps(file)


def encoder(name: str) -> Callable[[list[str]], list[list[int]]]:
    """Encodes texts with no BOS or EOS, and with quoted special tokens as ordinary text."""
    if name in BUILT_IN:
        return functools.partial(load_tiktoken(name).encode_ordinary_batch, num_threads=2)
    if name == "qwen":
        # Qwen's code normalizes first. These are the tables that its tokenizer.json uses.
        compose, qwen = tokenizers.normalizers.NFC().normalize_str, makers_encoding(name)
        return lambda texts: qwen.encode_ordinary_batch([*map(compose, texts)], num_threads=2)
    if name in RANKED:
        return functools.partial(makers_encoding(name).encode_ordinary_batch, num_threads=2)
    if name == "tekken":
        module = importlib.import_module("mistral_common.tokens.tokenizers.tekken")
        tekken = module.Tekkenizer.from_file(argument(name))
        return lambda texts: [tekken.encode(text, bos=False, eos=False) for text in texts]
    if is_sentencepiece(name):
        # The loaders' suites use this module too, and do not install it.
        import sentencepiece

        model = sentencepiece.SentencePieceProcessor(model_file=argument(name))
        return lambda texts: model.encode(texts)
    tokenizer = tokenizers.Tokenizer.from_str(without_special_pieces(tokenizer_json(name)))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True
    return lambda texts: [
        encoding.ids for encoding in tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    ]
