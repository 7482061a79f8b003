"""What the suites that run a trainer's printed configuration share."""

import importlib.util
import subprocess
import sys
import textwrap
import types
from unittest.mock import MagicMock

from reference import ROOT
from tokens import TEXTS, encoded, joined, write_jsonl

CONTEXT = 64
EOS = 50256
TRAIN, VAL = TEXTS[:300], [f"held {text}" for text in TEXTS[:100]]
TRAIN_IDS, VAL_IDS = (joined(encoded(texts)) for texts in (TRAIN, VAL))
HELD = {"web": VAL[:40], "old-books": VAL[40:]}
# By the names that the sources have in paths.
HELD_IDS = {name.replace("-", "_"): joined(encoded(texts)) for name, texts in HELD.items()}


def configuration(result):
    """The lines that end a summary."""
    return textwrap.dedent(result.stdout.split("\nTrain on it ")[1].split("\n", 1)[1])


def build_for(preset, tokmill, folder, *flags):
    """Builds the texts in their order, and returns the configuration."""
    write_jsonl(folder / "in.jsonl", TRAIN)
    write_jsonl(folder / "held.jsonl", VAL)
    job = f"build in.jsonl -o out --val-input held.jsonl --shuffle none --preset {preset}"
    return configuration(tokmill(*job.split(), "--context", CONTEXT, *flags))


def build_mix_for(preset, tokmill, folder, *flags):
    """The same for a mix of the two sources in `HELD`, each with validation of its own."""
    recipe = ""
    for name, held in HELD.items():
        write_jsonl(folder / "in.jsonl", [f"{name} {text}" for text in TRAIN])
        write_jsonl(folder / "held.jsonl", held)
        tokmill("build", "in.jsonl", "-o", name, "--val-input", "held.jsonl", "--shuffle", "none")
        recipe += f"[[source]]\nname = '{name}'\ninputs = '{name}'\n"
    (folder / "mix.toml").write_text(recipe)
    job = f"build --recipe mix.toml -o out --val-per-source --shuffle none --preset {preset}"
    return configuration(tokmill(*job.split(), "--context", CONTEXT, *flags))


def install(package):
    """Without its dependencies, since trainers pin versions that exclude each other."""
    folder = ROOT / "target/trainers" / package
    if not folder.exists():
        flags = ["--quiet", "--no-deps", "--ignore-requires-python", "--target", folder]
        subprocess.run([sys.executable, "-m", "pip", "install", *flags, package], check=True)
    sys.path.append(str(folder))


def skip_init(*packages):
    """Lets their modules be imported without the rest of the trainer. Parents come first."""
    for name in (name for name in packages if name not in sys.modules):
        module = types.ModuleType(name)
        module.__path__ = list(importlib.util.find_spec(name).submodule_search_locations)
        sys.modules[name] = module


def stub(*modules):
    """For modules that the code under test imports, but does not need to make a batch."""
    sys.modules.update({name: MagicMock() for name in modules})
