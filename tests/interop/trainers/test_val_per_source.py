"""Each trainer's own code finds the validation of each source where the summary says."""

import functools
import shlex
from types import SimpleNamespace

import pytest
import transformers
import trl
import yaml
from datasets import load_dataset

from configured import CONTEXT, EOS, HELD_IDS, TRAIN, build_mix_for, install
from tokens import cut, joined


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("preset", ["trl", "hf-trainer"])
def test_transformers_gives_a_loss_for_each_source(tokmill, tmp_path, preset):
    config = transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1, n_positions=CONTEXT)
    quick = {"use_cpu": True, "bf16": False, "report_to": []}
    names = {
        "model": transformers.GPT2LMHeadModel(config),
        "tokenizer": transformers.AutoTokenizer.from_pretrained("openai-community/gpt2"),
        "load_dataset": functools.partial(load_dataset, cache_dir="cache"),
        "SFTTrainer": trl.SFTTrainer,
        "SFTConfig": functools.partial(trl.SFTConfig, **quick),
        "Trainer": transformers.Trainer,
        "TrainingArguments": functools.partial(transformers.TrainingArguments, **quick),
    }
    exec(build_mix_for(preset, tokmill, tmp_path), names)
    for name, ids in HELD_IDS.items():
        kept = [id for id in joined(names["val"][name]["input_ids"]) if id != EOS]
        assert sorted(kept) == sorted(id for id in ids if id != EOS)
    assert joined(names["data"]["train"]["input_ids"]).count(EOS) >= 2 * len(TRAIN)
    assert {f"eval_{name}_loss" for name in HELD_IDS} <= set(names["trainer"].evaluate())


def test_datasets_has_a_split_for_each_source(tokmill, tmp_path):
    build_mix_for("hf-trainer", tokmill, tmp_path, "--pack", "concat")
    splits = load_dataset("out", cache_dir="cache")
    assert set(splits) == {"train", *(f"validation_{name}" for name in HELD_IDS)}
    for name, ids in HELD_IDS.items():
        assert list(splits[f"validation_{name}"]["input_ids"]) == cut(ids, CONTEXT)
    joined_splits = load_dataset("parquet", data_dir="out/data", cache_dir="cache")
    assert len(joined_splits["train"]) == len(splits["train"])


def test_megatron_has_a_validation_set_for_each_source(tokmill, tmp_path):
    from megatron.core.datasets.blended_megatron_dataset_builder import (
        BlendedMegatronDatasetBuilder,
    )
    from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig

    words = shlex.split(build_mix_for("megatron", tokmill, tmp_path))
    prefixes = words[
        words.index("--valid-data-path") + 1 : words.index("--multiple-validation-sets")
    ]
    config = GPTDatasetConfig(
        random_seed=1,
        sequence_length=CONTEXT,
        tokenizer=SimpleNamespace(
            vocab_size=EOS + 1, eod=EOS, eos=EOS, pad=-1, unique_identifiers={}
        ),
        path_to_cache="cache",
        blend_per_split=[([words[1]], None), (prefixes, None), None],
        multiple_validation_sets=True,
        reset_position_ids=False,
        reset_attention_mask=False,
        eod_mask_loss=False,
        create_attention_mask=False,
    )
    _, sets, _ = BlendedMegatronDatasetBuilder(GPTDataset, [None] * 3, lambda: True, config).build()
    for one, ids in zip(sets, HELD_IDS.values(), strict=True):
        assert joined(one.dataset[at].tolist() for at in range(len(one.dataset))) == ids


def test_olmo_has_a_dataset_for_each_source(tokmill, tmp_path):
    from olmo_core.data import NumpyFSLDatasetConfig, TokenizerConfig

    names = {"NumpyFSLDatasetConfig": NumpyFSLDatasetConfig, "TokenizerConfig": TokenizerConfig}
    exec(build_mix_for("olmo", tokmill, tmp_path), names)
    for name, ids in HELD_IDS.items():
        rows = names[f"val_{name}"].build()
        assert [rows[at]["input_ids"].tolist() for at in range(len(rows))] == cut(ids, CONTEXT)


def test_litgpt_validates_on_the_first_source(tokmill, tmp_path):
    install("litgpt==0.5.*")
    from litgpt.data import LitData

    words = shlex.split(build_mix_for("litgpt", tokmill, tmp_path), comments=True)
    data = LitData(
        "out", yaml.safe_load(words[words.index("--data.split_names") + 1]), num_workers=0
    )
    data.connect(batch_size=1, max_seq_length=CONTEXT)
    rows = sorted(batch[0].tolist() for batch in data.val_dataloader())
    assert rows == sorted(cut(HELD_IDS["web"], CONTEXT + 1))
