"""MDS against MosaicML Streaming's loader and writer, and LLM Foundry's dataset."""

import numpy as np
import pytest
import transformers
import yaml
from streaming import LocalDataset, MDSWriter, StreamingDataset

from configured import (
    CONTEXT,
    EOS,
    HELD_IDS,
    TRAIN_IDS,
    build_for,
    build_mix_for,
    install,
    skip_init,
    stub,
)
from tokens import TEXTS, build, converted, cut, encoded, run_usage, write_jsonl


@pytest.mark.parametrize("rows", [False, True])
@pytest.mark.parametrize(("tokenizer", "dtype"), [("gpt2", "uint16"), ("cl100k_base", "int32")])
def test_the_loader_reads_every_sample(tokmill, tmp_path, tokenizer, dtype, rows):
    built = build(tokmill, tmp_path, "mds", tokenizer, "--dtype", dtype, "--loss-mask", rows=rows)
    streamed = run_usage(built, StreamingDataset=StreamingDataset)
    for dataset in [streamed, LocalDataset(str(built.folder / "train"))]:
        samples = [dataset[number] for number in range(len(dataset))]
        assert [sample["tokens"].tolist() for sample in samples] == built.ids
        assert [sample["loss_mask"].tolist() for sample in samples] == built.masks
        assert samples[0]["tokens"].dtype == dtype


def write(folder, columns, sample, **options):
    with MDSWriter(out=str(folder), columns=columns, **options) as writer:
        for ids in encoded(TEXTS):
            writer.write(sample(ids))


def test_the_writers_bytes(tokmill, tmp_path):
    write_jsonl(tmp_path / "in.jsonl")
    tokmill("build", "in.jsonl", "-o", "ours", "-f", "mds", "--shuffle", "none")
    columns = {"tokens": "ndarray:int32"}
    write(tmp_path / "theirs", columns, lambda ids: {"tokens": np.array(ids, np.int32)})
    theirs, ours = (tmp_path / folder / "shard.00000.mds" for folder in ("theirs", "ours/train"))
    assert theirs.read_bytes() == ours.read_bytes()


def test_convert_reads_compressed_shards_of_bytes(tokmill, tmp_path):
    def sample(ids):
        return {"id": 7, "note": "text", "tokens": np.array(ids, np.int64).tobytes()}

    columns = {"id": "int", "note": "str", "tokens": "bytes"}
    write(tmp_path / "theirs", columns, sample, compression="zstd", size_limit=1 << 20)
    assert converted(tokmill, tmp_path, "theirs") == encoded(TEXTS)
    # This unpacks a shard beside the compressed one.
    StreamingDataset(local=str(tmp_path / "theirs"), batch_size=1, keep_zip=True)[0]
    assert converted(tokmill, tmp_path, "theirs") == encoded(TEXTS)


def test_llm_foundry_gets_whole_rows_with_their_documents(tokmill, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        "openai-community/gpt2", pad_token="[PAD]"
    )
    install("llm-foundry==0.22.*")
    skip_init("llmfoundry", "llmfoundry.data", "llmfoundry.utils")
    stub("composer", "composer.core", "composer.core.data_spec", "composer.core.types", "datasets")
    unused = [
        "registry",
        "utils.registry_utils",
        "data.packing",
        "data.finetuning",
        "data.finetuning.collator",
        "data.finetuning.dataloader",
    ]
    stub(*(f"llmfoundry.{name}" for name in unused))
    from llmfoundry.data.text_data import StreamingTextDataset
    from llmfoundry.data.utils import get_text_collator

    loader = yaml.safe_load(build_for("llm-foundry", tokmill, tmp_path))["train_loader"]
    given = {key: loader["dataset"][key] for key in ("max_seq_len", "local", "split")}
    dataset = StreamingTextDataset(tokenizer, **given, batch_size=1)
    batch = get_text_collator(loader, tokenizer, 1)[0](
        [dataset[at] for at in range(dataset.num_samples)]
    )
    assert batch["input_ids"].tolist() == batch["labels"].tolist() == cut(TRAIN_IDS, CONTEXT)
    second = TRAIN_IDS.index(EOS) + 1
    assert batch["sequence_id"][0, second - 1 : second + 1].tolist() == [0, 1]


def test_llm_foundry_has_a_loader_for_each_sources_validation(tokmill, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loaders = yaml.safe_load(build_mix_for("llm-foundry", tokmill, tmp_path))["eval_loader"]
    for loader, (name, ids) in zip(loaders, HELD_IDS.items(), strict=True):
        place = {key: loader["dataset"][key] for key in ("local", "split")}
        rows = StreamingDataset(**place, batch_size=1)
        assert loader["label"] == f"val_{name}"
        assert [rows[at]["tokens"].tolist() for at in range(rows.num_samples)] == cut(ids, CONTEXT)
