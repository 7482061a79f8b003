use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use assert_cmd::Command;
use serde_json::{Value, json};

pub const EOS: u32 = 50256;
/// Those that hold tokens.
pub const FORMATS: [&str; 12] = [
    "bin",
    "npy",
    "llmc",
    "olmo",
    "megatron",
    "datatrove",
    "litpkds",
    "litdata",
    "arrayrecord",
    "tfrecord",
    "mds",
    "parquet",
];
/// The exit status of a run that `TOKMILL_FAIL` has ended.
pub const KILLED: i32 = 86;

/// A folder to run commands in. Datasets go to `out` unless a command says otherwise.
pub struct Sandbox(tempfile::TempDir);

pub struct Output {
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With these texts in `in.jsonl`.
    pub fn with(texts: &[impl AsRef<str>]) -> Self {
        let sandbox = Self::new();
        sandbox.write("in.jsonl", jsonl(texts));
        sandbox
    }

    /// With so many [`numbered`] texts in each of so many files in `in`.
    pub fn with_files(files: usize, texts_each: usize) -> Self {
        let sandbox = Self::new();
        for (number, texts) in numbered(files * texts_each).chunks(texts_each).enumerate() {
            sandbox.write(&format!("in/{number}.jsonl"), jsonl(texts));
        }
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// The sorted names in a folder.
    pub fn list(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Every file below a folder, but for the stamp, which has the times of the inputs.
    pub fn files(&self, name: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let root = self.path(name);
        let entries = walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap);
        let files =
            entries.filter(|entry| entry.file_type().is_file() && entry.file_name() != "stamp");
        files
            .map(|file| {
                (file.path().strip_prefix(&root).unwrap().into(), fs::read(file.path()).unwrap())
            })
            .collect()
    }

    #[track_caller]
    pub fn assert_no_file_has(&self, folder: &str, secret: &str) {
        for (path, content) in self.files(folder) {
            assert!(!String::from_utf8_lossy(&content).contains(secret), "{}", path.display());
        }
    }

    /// With buffers so small that a few documents spill, and fill several of everything.
    pub fn tiny(&self, arguments: &str) -> Command {
        let mut command = self.command(arguments);
        command.env("TOKMILL_TINY", "1");
        command
    }

    pub fn command(&self, arguments: &str) -> Command {
        self.process(arguments).into()
    }

    /// `arguments` are split at spaces. No test can reach a hub that it did not start.
    pub fn process(&self, arguments: &str) -> std::process::Command {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_tokmill"));
        command
            .args(arguments.split(' ').filter(|word| !word.is_empty()))
            .current_dir(self.0.path());
        for name in ["HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE", "HF_ENDPOINT"] {
            command.env_remove(name);
        }
        command.env("HF_HOME", self.path(".hub")).env("HF_HUB_OFFLINE", "1").env("NO_PROXY", "*");
        command
    }

    pub fn run(&self, arguments: &str) -> Output {
        finish(&mut self.command(arguments), 0)
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json")).stdout).unwrap()
    }

    /// Builds `out` anew, in input order.
    pub fn build(&self, arguments: &str) -> Output {
        self.run(&format!("build -o out --overwrite --shuffle none {arguments}"))
    }

    /// The texts that a build in input order gives.
    pub fn built(&self, arguments: &str) -> Vec<String> {
        self.build(arguments);
        self.texts("out/train.bin")
    }

    /// Expects this status, an error and a hint that hold all of `parts`, and no panic.
    #[track_caller]
    pub fn fails(&self, arguments: &str, status: i32, parts: &[&str]) {
        let Output { stdout, stderr } = finish(&mut self.command(arguments), status);
        assert!(
            stdout.is_empty() && stderr.contains("error: ") && stderr.contains("\nhint: "),
            "{stderr}"
        );
        for part in parts {
            assert!(stderr.contains(part), "{part:?} is not in {stderr}");
        }
    }

    /// The same for a build, which must leave nothing behind.
    #[track_caller]
    pub fn build_fails(&self, arguments: &str, status: i32, parts: &[&str]) {
        self.fails(&format!("build -o failed {arguments}"), status, parts);
        assert!(!self.path("failed").exists());
    }

    pub fn manifest(&self) -> Value {
        serde_json::from_slice(&self.read("out/manifest.json")).unwrap()
    }

    /// What `out` has dropped for a reason, or with an empty one for any.
    pub fn dropped(&self, reason: &str) -> Vec<Value> {
        let lines = self.run(&format!("inspect out --json --dropped {reason}")).stdout;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn ids16(&self, name: &str) -> Vec<u32> {
        self.read(name).as_chunks().0.iter().map(|id| u16::from_le_bytes(*id).into()).collect()
    }

    pub fn ids32(&self, name: &str) -> Vec<u32> {
        self.read(name).as_chunks().0.iter().map(|id| u32::from_le_bytes(*id)).collect()
    }

    /// The documents of a GPT-2 file, each checked to be what tiktoken makes of its text.
    pub fn texts(&self, name: &str) -> Vec<String> {
        let ids = self.ids16(name);
        let decode =
            |ids: &[u32]| tiktoken_rs::r50k_base_singleton().decode(&ids[..ids.len() - 1]).unwrap();
        let texts: Vec<_> = ids.split_inclusive(|&id| id == EOS).map(decode).collect();
        assert!(gpt2(&texts) == ids, "{name} does not hold tiktoken's ids");
        texts
    }
}

#[track_caller]
pub fn finish(command: &mut Command, status: i32) -> Output {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{stdout}{stderr}");
    assert!(!stderr.contains("panicked"), "{stderr}");
    Output { stdout, stderr }
}

pub fn jsonl(texts: &[impl AsRef<str>]) -> String {
    texts.iter().map(|text| format!("{}\n", json!({"text": text.as_ref()}))).collect()
}

/// tiktoken's ids for each text, and EOS after it.
pub fn gpt2(texts: &[impl AsRef<str>]) -> Vec<u32> {
    let encode =
        |text| tiktoken_rs::r50k_base_singleton().encode_ordinary(text).into_iter().chain([EOS]);
    texts.iter().map(AsRef::as_ref).flat_map(encode).collect()
}

/// As a `bin` file of `uint16` holds them.
pub fn bytes16(ids: &[u32]) -> Vec<u8> {
    ids.iter().flat_map(|&id| (id as u16).to_le_bytes()).collect()
}

/// Distinct one-line texts of about 100 bytes.
pub fn numbered(count: usize) -> Vec<String> {
    let filler = "the miller's wheel turns, 水車 é. ";
    (0..count)
        .map(|number| format!("Document {number}: {}end", filler.repeat(number * 7 % 5)))
        .collect()
}

pub fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

/// A tokenizer.json that splits at spaces. Its special tokens are `<s>` 0, `</s>` 1 and
/// `<|endoftext|>` 2; then come `a` 3 and `b` 4.
pub fn word_tokenizer(template: &[&str]) -> Value {
    let special = ["<s>", "</s>", "<|endoftext|>"];
    let added = special.iter().zip(0..).map(|(content, id)| {
        json!({"id": id, "content": content, "special": true, "normalized": false,
               "single_word": false, "lstrip": false, "rstrip": false})
    });
    let piece = |&id: &&str| match id {
        "A" => json!({"Sequence": {"id": id, "type_id": 0}}),
        _ => json!({"SpecialToken": {"id": id, "type_id": 0}}),
    };
    let pieces: Vec<_> = template.iter().map(piece).collect();
    let entry = |(token, id): (&&str, u32)| {
        (token.to_string(), json!({"id": token, "ids": [id], "tokens": [token]}))
    };
    let special_tokens: serde_json::Map<_, _> = special.iter().zip(0..).map(entry).collect();
    json!({
        "added_tokens": added.collect::<Vec<_>>(),
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": {"type": "TemplateProcessing", "single": pieces, "pair": pieces, "special_tokens": special_tokens},
        "model": {"type": "WordLevel", "unk_token": "?", "vocab": {"<s>": 0, "</s>": 1, "<|endoftext|>": 2, "a": 3, "b": 4}},
    })
}

/// So many made-up words. Those of different seeds have no run in common.
pub fn words(seed: usize, count: usize) -> Vec<String> {
    let word = |at: usize| {
        let number = twox_hash::XxHash3_64::oneshot(format!("{seed} {at}").as_bytes());
        String::from_iter(number.to_le_bytes()[..5].iter().map(|byte| char::from(b'a' + byte % 26)))
    };
    (0..count).map(word).collect()
}

/// Versions of a text of 100 words. Each has one word more changed than the version before it.
pub fn versions(seed: usize, count: usize) -> Vec<String> {
    let mut text = words(seed, 100);
    let edit = |(version, word): (usize, String)| {
        text[version * 37 % 100] = word;
        text.join(" ")
    };
    words(!seed, count).into_iter().enumerate().map(edit).collect()
}

/// A fastText classifier with the labels `en` and `de`. For each `yes` in a text it leans more to
/// the first, and for each `ja` to the second.
pub fn fasttext_model() -> Vec<u8> {
    let (softmax, supervised) = (3, 3);
    let header = [793_712_314, 12, 2, 5, 5, 1, 5, 1, softmax, supervised, 0, 0, 0, 100];
    let mut file = Vec::from_iter(header.into_iter().flat_map(i32::to_le_bytes));
    file.extend(1e-4_f64.to_le_bytes());
    file.extend([5, 3, 2].map(i32::to_le_bytes).as_flattened());
    file.extend([100, -1].map(i64::to_le_bytes).as_flattened());
    for entry in ["</s>", "yes", "ja", "__label__en", "__label__de"] {
        file.extend([entry.as_bytes(), &[0], &9_i64.to_le_bytes()].concat());
        file.push(entry.starts_with("__label__").into());
    }
    for weights in [&[0.0, 0.0, 4.0, 0.0, 0.0, 4.0][..], &[1.0, 0.0, 0.0, 1.0]] {
        file.push(0);
        file.extend([weights.len() as i64 / 2, 2].map(i64::to_le_bytes).as_flattened());
        file.extend(weights.iter().copied().flat_map(f32::to_le_bytes));
    }
    file
}
