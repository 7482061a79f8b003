//! `--dedup near`. The `curation` suite measures it on real text.

use std::collections::HashSet;

use serde_json::json;

use crate::support::*;

fn jaccard(one: &str, other: &str) -> f64 {
    let words = [one, other].map(|text| Vec::from_iter(text.split(' ')));
    let [one, other] = words.each_ref().map(|words| HashSet::<_>::from_iter(words.windows(5)));
    one.intersection(&other).count() as f64 / one.union(&other).count() as f64
}

/// The line of each near-duplicate and of its original, and their similarity.
fn pairs(sandbox: &Sandbox) -> Vec<(usize, usize, f64)> {
    let pair = |record: serde_json::Value| {
        let [own, original] =
            [&record, &record["matched"][0]].map(|one| one["line"].as_u64().unwrap());
        (own as usize, original as usize, record["matched"][0]["similarity"].as_f64().unwrap())
    };
    sandbox.dropped("near_duplicate").into_iter().map(pair).collect()
}

#[test]
fn copies_go_and_excerpts_and_pages_of_one_template_stay() {
    let (text, template) = (words(1, 300), words(2, 120).join(" "));
    let page = |seed| format!("{template} {} {template}", words(seed, 40).join(" "));
    let han = |seed| {
        let character =
            |word: &String| char::from_u32(0x4e00 + u32::from_str_radix(&word[..2], 36).unwrap());
        String::from_iter(words(seed, 200).iter().filter_map(character))
    };
    let mut kept = vec![text.join(" "), text[..180].join(" "), han(3), han(4)];
    kept.extend(["Hello, world!", "Hello, moon!", "?", "!"].map(String::from));
    kept.extend((10..200).map(page));
    let copies = [
        text.join(" "),
        text.join(",\n ").to_uppercase(),
        text[4..].join(" ") + " and a new end",
        han(3).replacen(|_| true, "序：", 1) + "。",
        "hello world".into(),
        page(150) + " more",
    ];
    let sandbox = Sandbox::with(&[&kept[..], &copies].concat());
    assert_eq!(sandbox.built("in.jsonl --dedup near"), kept);
    assert_eq!(sandbox.manifest()["documents"]["dropped"], json!({"near_duplicate": 6}));
    assert_eq!(Vec::from_iter(pairs(&sandbox).iter().map(|pair| pair.1)), [1, 1, 1, 3, 5, 149]);
    sandbox.run("verify out --source");
}

#[test]
fn a_page_that_keeps_changing_is_kept_whenever_it_has_moved_far_enough() {
    let (one, other) = (versions(1, 300), versions(2, 300));
    let texts = Vec::from_iter(one.into_iter().zip(other).flat_map(<[_; 2]>::from));
    let sandbox = Sandbox::with(&texts);
    for (flags, least) in [("", 0.8), ("--similarity 60%", 0.6), ("--similarity 0.9", 0.9)] {
        let kept = sandbox.built(&format!("in.jsonl --dedup near {flags}"));
        assert_eq!(kept.len() + pairs(&sandbox).len(), texts.len());
        for (line, original, similarity) in pairs(&sandbox) {
            let (own, original_text) = (&texts[line - 1], &texts[original - 1]);
            assert!(original < line && kept.contains(original_text) && similarity >= least);
            assert!((jaccard(own, original_text) - similarity).abs() < 0.0001);
        }
        let is_missed =
            |at: &usize| kept[..*at].iter().any(|one| jaccard(one, &kept[*at]) >= least);
        assert!((0..kept.len()).filter(is_missed).count() * 20 < kept.len(), "{flags}");
    }
}

#[test]
fn threads_and_memory_change_no_byte() {
    let texts = Vec::from_iter((0..12).flat_map(|seed| versions(seed % 9, 40)));
    let sandbox = Sandbox::with(&texts);
    sandbox.write("held.jsonl", jsonl(&versions(3, 60)[30..]));
    let job = "build in.jsonl --val-input held.jsonl --dedup near --overwrite";
    sandbox.run(&format!("{job} -o one -j 1"));
    for threads in [1, 2, 7] {
        finish(&mut sandbox.tiny(&format!("{job} -o out -j {threads}")), 0);
        assert!(sandbox.files("out") == sandbox.files("one"), "{threads}");
    }
}

#[test]
fn validation_keeps_its_text_and_no_copy_is_split_from_it() {
    let [one, other] = [1, 2].map(|seed| versions(seed, 2));
    let sandbox = Sandbox::with(&[&one[0], &other[0], &other[1]]);
    sandbox.write("held.jsonl", jsonl(&one[1..]));
    assert_eq!(sandbox.built("in.jsonl --val-input held.jsonl --dedup near"), other[..1]);
    assert_eq!(sandbox.texts("out/val.bin"), one[1..]);
    assert_eq!(sandbox.dropped("")[0]["matched"][0]["file"], "held.jsonl");
}

#[test]
fn tokenized_inputs_are_compared_by_their_text() {
    let [one, other] = [1, 2].map(|seed| versions(seed, 2));
    let sandbox = Sandbox::with(&[&one[0], &other[0], &other[1]]);
    sandbox.run("build in.jsonl -o tokens --shuffle none");
    sandbox.run("convert tokens -o out --dedup near --similarity 0.85");
    assert_eq!(sandbox.texts("out/train.bin"), [&*one[0], &other[0]]);

    sandbox.write("new.jsonl", jsonl(&[&one[1], "Something else."]));
    sandbox.write("mix.toml", "[[source]]\ninputs = 'tokens'\n[[source]]\ninputs = 'new.jsonl'");
    let kept = sandbox.built("--recipe mix.toml --dedup near");
    assert_eq!(kept, [&one[0], &other[0], "Something else."]);

    sandbox.run("build in.jsonl -o rows --shuffle both --seq-len 64 --tail pad");
    let said = sandbox.run("convert rows rows -o out --overwrite --dedup near --seq-len 0").stderr;
    assert!(said.contains("finds only exact copies"), "{said}");
    assert!(sandbox.manifest()["documents"]["dropped"]["duplicate"].as_u64().unwrap() > 3);
}

/// A line with a system prompt, and then turns of the user and the assistant.
fn talk(turns: &[&str]) -> String {
    let roles = ["system"].into_iter().chain(["user", "assistant"].into_iter().cycle());
    let messages =
        roles.zip(turns).map(|(role, content)| json!({"role": role, "content": content}));
    format!("{}\n", json!({"messages": Vec::from_iter(messages)}))
}

const TEMPLATE: &str =
    "{% for m in messages %}{{ m.role }}: {{ m.content }}<|endoftext|>{% endfor %}";

#[test]
fn a_system_prompt_makes_no_copies_and_a_long_one_tells_conversations_apart() {
    let [one, other, reply] = [1, 2, 3].map(|seed| words(seed, 500).join(" "));
    let sandbox = Sandbox::new();
    let talks = [
        [&*one, "Why?", "b"],
        [&one, "How?", "b"],
        [&one, "why", "b"],
        [&other, "Why?", "b"],
        ["It is Monday.", "Why?", &reply],
        ["It is Friday.", "Why?", &reply],
    ];
    sandbox.write("in.jsonl", talks.map(|turns| talk(&turns)).concat());
    sandbox.write("chat.jinja", TEMPLATE);
    sandbox.build("in.jsonl --chat-template chat.jinja --train-on all --dedup near");
    assert_eq!(pairs(&sandbox), [(3, 1, 1.0), (6, 5, 1.0)]);
}

#[test]
fn questions_about_one_passage_are_no_copies() {
    let (sandbox, passage) = (Sandbox::new(), words(1, 300).join(" "));
    let prompts = ["Who?", "When?", "WHO"].map(|question| format!("{passage} {question}"));
    let records =
        prompts.iter().map(|prompt| format!("{}\n", json!({"q": prompt, "text": " No."})));
    sandbox.write("in.jsonl", String::from_iter(records));
    sandbox.write("chat.jinja", TEMPLATE);
    for flags in ["", "--chat-template chat.jinja"] {
        sandbox.build(&format!("in.jsonl --prompt-field q --loss-mask --dedup near {flags}"));
        assert_eq!(pairs(&sandbox), [(3, 1, 1.0)], "{flags}");
    }
}

#[test]
fn a_trimmed_conversation_is_compared_as_it_is_written() {
    let [one, other] = [1, 2].map(|seed| words(seed, 500).join(" "));
    let sandbox = Sandbox::new();
    sandbox.write("held.jsonl", talk(&["a", "Why?", "b", "And?", &one]));
    sandbox.write(
        "in.jsonl",
        talk(&["a", "why", "b", "And?", &other]) + &talk(&["a", "How?", "c", "And?", &one]),
    );
    sandbox.write("chat.jinja", TEMPLATE);
    sandbox.build("in.jsonl --val-input held.jsonl --chat-template chat.jinja --loss-mask --seq-len 64 --long-chats trim --dedup near");
    assert_eq!(pairs(&sandbox), [(1, 1, 1.0)]);
}

#[test]
fn bare_ids_are_compared_without_their_frame_or_the_gaps_of_their_vocabulary() {
    let (sandbox, end, gap) = (Sandbox::new(), [100_257], [100_256]);
    let text = Vec::from_iter(1000..1200_u32);
    let ids = [&text[..], &end, &text[2..], &gap, &end].concat();
    sandbox.write("old/train.bin", bytemuck::cast_slice::<u32, u8>(&ids));
    sandbox.run("convert old -t cl100k_base --dtype uint32 -o out --dedup near");
    assert_eq!(sandbox.manifest()["documents"]["dropped"], json!({"near_duplicate": 1}));
}

#[test]
fn a_similarity_needs_near_and_a_range() {
    let sandbox = Sandbox::with(&["a"]);
    sandbox.build_fails("in.jsonl --similarity 0.9", 2, &["pass --dedup near"]);
    for wrong in ["0.3", "80", "nan"] {
        sandbox.build_fails(
            &format!("in.jsonl --dedup near --similarity {wrong}"),
            2,
            &["from 0.5 to 1"],
        );
    }
}
