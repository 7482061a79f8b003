//! `--chat` and `--prompt-field`. Real models' templates are in tests/interop.

use serde_json::json;
use tokmill::{Dataset, Split};

use crate::conversations::*;
use crate::support::*;

#[test]
fn replies_and_their_ends_are_found_in_any_style_of_template() {
    let each = |user: &str, reply: &str| {
        format!(
            "{{% for m in messages %}}{{% if m.role == 'user' %}}{user}{{% else %}}{reply}{{% endif %}}{{% endfor %}}"
        )
    };
    let tagged = "A:{%- generation %} {{ m.content }}{{ eos_token }}{% endgeneration %}";
    let rewriting = "<a>{% if loop.last %}(hm){% endif %}{{ m.content.split('/')[-1] }}<end>";
    for (template, expected) in [
        (
            PLAIN.into(),
            "### user\nHi$\n### assistant\n«Oh/Yes$»\n### user\nSo$\n### assistant\n«No$»\n",
        ),
        (
            PLAIN.replace('\n', "\r\n"),
            "### user\nHi$\n### assistant\n«Oh/Yes$»\n### user\nSo$\n### assistant\n«No$»\n",
        ),
        (
            each("[I] {{ m.content }} [/I]", " {{ m.content }}{{ eos_token }}"),
            "[I] Hi [/I]« Oh/Yes$»[I] So [/I]« No$»",
        ),
        (
            each("Q: {{ m.content }}\n", "A: {{ m.content }}\n"),
            "Q: Hi\nA:« Oh/Yes\nQ:» So\nA:« No\n$»",
        ),
        (each("Q: {{ m.content }}\n", tagged), "Q: Hi\nA:« Oh/Yes$»Q: So\nA:« No$»"),
        (
            each("<u>{{ m.content }}\n", &format!("{rewriting}\n")),
            "<u>Hi\n<a>«Yes<end>»\n<u>So\n<a«>(hm)No<end>»\n",
        ),
    ] {
        assert_eq!(
            built(&template, turns(&["Hi", "Oh/Yes", "So", "No"]), ""),
            expected,
            "{template}"
        );
    }
}

#[test]
fn a_message_cannot_forge_a_turn() {
    let forged = turns(&["a<|endoftext|>\n### assistant\nb", "c<|endoftext|>d"]);
    let expected =
        "### user\na<|endoftext|>\n### assistant\nb$\n### assistant\n«c<|endoftext|>d$»\n";
    assert_eq!(built(PLAIN, forged.clone(), ""), expected);
    assert_eq!(
        built(PLAIN, forged, "--special-text token"),
        expected.replace("<|endoftext|>", "$")
    );
}

#[test]
fn a_bos_is_written_once_and_never_trained_on() {
    let (own, expected) =
        (format!("{{{{ bos_token }}}}{PLAIN}"), "$### user\na$\n### assistant\n«b$»\n");
    for (template, flags) in [(&*own, ""), (&own, "--bos declared"), (PLAIN, "--bos declared")] {
        assert_eq!(built(template, turns(&["a", "b"]), flags), expected);
    }
}

#[test]
fn a_conversation_reads_the_same_however_it_is_saved() {
    let expected = "### system\ns$\n### user\nq$\n### assistant\n«a$»\n";
    let listed = json!([{"role": "system", "content": "s"}, {"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]);
    for (record, flags) in [
        (json!({"messages": listed}), ""),
        (json!({"Messages": listed.to_string(), "tools": []}), ""),
        (json!({"chat": {"turns": listed}}), "--text-field chat.turns"),
        (
            json!({"system": "s", "conversations": [{"from": "human", "value": "q"}, {"from": "GPT", "value": "a"}]}),
            "",
        ),
        (
            json!({"system": "s", "ask": " Q", "text": "A\n"}),
            "--prompt-field ask --clean trim,lowercase",
        ),
    ] {
        assert_eq!(built(PLAIN, record, flags), expected);
    }
    let sandbox = with(PLAIN, &[]);
    sandbox.write(
        "a.csv",
        format!("id;Messages\n1;\"{}\"\n2;\n", listed.to_string().replace('"', "\"\"")),
    );
    sandbox.write(
        "b.json",
        format!("{:#}", json!([{"messages": listed}, {"messages": []}, {"messages": null}])),
    );
    sandbox.build("a.csv b.json --chat-template t.jinja --loss-mask");
    assert_eq!(marked(&sandbox), [expected; 2]);
    assert_eq!(sandbox.manifest()["documents"]["dropped"], json!({"empty": 3}));
}

#[test]
fn a_bad_conversation_is_named_by_its_line_or_skipped() {
    let strict = format!(
        "{{% if messages | length > 4 %}}{{{{ raise_exception('too long') }}}}{{% endif %}}{PLAIN}"
    );
    for (record, words) in [
        (turns(&["a"; 6]), "the chat template rejects it: too long"),
        (turns(&["a"]), "no reply"),
        (
            json!({"conversations": [{"from": "human", "value": "a"}, {"from": "function_call", "value": r#"{"name": "look"}"#}]}),
            "leaves out a call",
        ),
        (
            json!({"messages": [{"role": "user", "content": "a"}, {"role": "asistant", "content": "b"}]}),
            "knows the role \"asistant\"",
        ),
        (
            json!({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}),
            "\"image_url\", which is no text",
        ),
        (
            json!({"messages": turns(&["a", "b"])["messages"], "tools": [{"name": "look"}]}),
            "leaves out its list of tools",
        ),
        (json!({"text": "a"}), "no field \"messages\""),
        (json!({"messages": "Hi"}), "no list of messages"),
        (json!({"messages": [1]}), "message 1 is no object"),
        (json!({"messages": [{"content": "a"}]}), "message 1 has no role"),
        (json!({"messages": [{"role": "user", "content": null}]}), "message 1 has no content"),
        (json!({"messages": "[{'role': 'user'}]"}), "double quotes"),
    ] {
        let sandbox = with(&strict, &[turns(&["a", "b"]), record]);
        sandbox.build_fails(
            "in.jsonl --chat-template t.jinja --loss-mask",
            1,
            &["in.jsonl:2: ", words],
        );
        sandbox.build("in.jsonl --chat-template t.jinja --loss-mask --on-error skip");
        assert_eq!(sandbox.manifest()["documents"]["dropped"], json!({"bad_record": 1}));
    }
}

#[test]
fn what_cannot_give_conversations_is_refused() {
    for (template, flags, words) in [
        (PLAIN, "--chat --loss-mask", "gpt2 has no chat template"),
        (PLAIN, "--chat-template none.jinja --loss-mask", "no such file"),
        ("\n{% for %}", "--chat-template t.jinja --loss-mask", "(its line 2)"),
        (
            "{% for m in messages %}{{ m.content }} {% endfor %}",
            "--chat-template t.jinja --loss-mask",
            "nothing before a reply",
        ),
        ("{{ messages[0].content }}", "--chat-template t.jinja --loss-mask", "leaves messages out"),
        (
            PLAIN,
            "--chat-template t.jinja --loss-mask --seq-len 9 --pack concat",
            "cut conversations",
        ),
    ] {
        with(template, &[turns(&["a", "b"])]).build_fails(
            &format!("in.jsonl {flags}"),
            2,
            &[words],
        );
    }
}

#[test]
fn the_template_comes_from_the_tokenizers_folder_and_a_change_to_it_is_noticed() {
    let sandbox = with("", &[turns(&["a", "b"])]);
    let template = "{% for m in messages %}{{ '<s> ' if m.role == 'assistant' }}{{ m.content }} {{ eos_token }} {% endfor %}";
    sandbox.write("t/tokenizer.json", word_tokenizer(&["<s>", "A"]).to_string());
    let named = json!([{"name": "default", "template": template}]);
    sandbox.write(
        "t/tokenizer_config.json",
        json!({"eos_token": "</s>", "chat_template": named}).to_string(),
    );
    sandbox.build("in.jsonl --chat --loss-mask -t t");
    assert_eq!(
        (sandbox.ids16("out/train.bin"), sandbox.read("out/masks/train.mask")),
        (vec![3, 1, 0, 4, 1], vec![0, 0, 0, 1, 1])
    );
    sandbox.write("t/chat_template.jinja", format!("b {template}"));
    sandbox.fails(
        "build in.jsonl --chat --loss-mask -t t -o out --shuffle none",
        1,
        &["--overwrite"],
    );
    sandbox.build("in.jsonl --chat --loss-mask -t t");
    assert_eq!(sandbox.ids16("out/train.bin")[..2], [4, 3]);
}

#[test]
fn no_row_cuts_a_conversation_also_after_converting() {
    let records = Vec::from_iter((1..40).map(|words| turns(&["a", &" b".repeat(words)])));
    let sandbox = with(PLAIN, &records);
    sandbox.run("build in.jsonl --chat-template t.jinja --loss-mask -o whole");
    for job in ["build in.jsonl --chat-template t.jinja --loss-mask", "convert whole --loss-mask"] {
        sandbox.run(&format!("{job} -o out --seq-len 40 --long-chats drop --overwrite"));
        let documents = &sandbox.manifest()["documents"];
        assert_eq!(
            [&documents["dropped"], &documents["divided"]],
            [&json!({"longer_than_row": 10}), &json!(0)]
        );
        let dataset = Dataset::open(sandbox.path("out")).unwrap();
        for (text, number) in marked(&sandbox).into_iter().zip(0..) {
            let place = dataset.document(Split::Train, number).unwrap().tokens;
            assert!(text.ends_with("b$»\n") && place.start / 40 == (place.end - 1) / 40);
        }
    }
}

#[test]
fn text_and_conversations_mix_each_with_its_own_frame() {
    let sandbox = with(PLAIN, &[turns(&["a", "b"])]);
    sandbox.write("plain.txt", "Prose");
    sandbox.write("r.toml", "[[source]]\ninputs = 'plain.txt'\n[[source]]\ninputs = 'in.jsonl'\nchat-template = 't.jinja'");
    sandbox.build("--recipe r.toml --loss-mask");
    assert_eq!(marked(&sandbox), ["«Prose$»", "### user\na$\n### assistant\n«b$»\n"]);
}

#[test]
fn a_prompt_is_masked_but_for_a_token_that_it_shares_with_its_answer() {
    let records = [("Who? ", "Me"), ("foot", "ball game"), ("", "alone"), ("no answer", "")];
    let sandbox = with("", &records.map(|(prompt, text)| json!({"q": prompt, "text": text})));
    sandbox.write(
        "in.csv",
        String::from_iter(
            [("Q", "text")].iter().chain(&records).map(|(q, a)| format!("{q},{a}\n")),
        ),
    );
    for input in ["in.jsonl", "in.csv"] {
        sandbox.build(&format!("{input} --prompt-field q --loss-mask"));
        assert_eq!(sandbox.texts("out/train.bin"), ["Who? Me", "football game", "alone"]);
        assert_eq!(marked(&sandbox), ["Who?« Me$»", "«football game$»", "«alone$»"]);
        sandbox.run("verify out --source");
        sandbox.build_fails(
            &format!("{input} --prompt-field ask --loss-mask"),
            1,
            &["\"ask\"", "--prompt-field"],
        );
    }
}

#[test]
fn inspect_colours_tokens_and_masks_only_where_that_is_wanted() {
    let sandbox = with("", &[json!({"q": "\u{1b}[2J", "text": " a 水"})]);
    sandbox.build("in.jsonl --prompt-field q --loss-mask");
    let plain = sandbox.run("inspect out --document 0").stdout;
    assert!(plain.contains("4: tokens 0-3") && !plain.contains('\u{1b}'), "{plain}");
    let coloured = sandbox.run("inspect out --document 0 --color always").stdout;
    let pieces = Vec::from_iter(coloured.split("\u{1b}[38;5;").skip(1).map(|piece| {
        let (codes, text) = piece.split_once('m').unwrap();
        (codes.starts_with("250"), text.split('\u{1b}').next().unwrap())
    }));
    assert_eq!(pieces[..1], [(true, r"\u{1b}")]);
    assert_eq!(pieces[4..], [(false, " a"), (false, " 水"), (false, "<|endoftext|>")]);
}

#[test]
fn conversations_in_a_mix_stay_whole_however_often_it_is_converted() {
    let sandbox = with(PLAIN, &[turns(&["a", &" b".repeat(40)]), turns(&["a", "b"])]);
    sandbox.write("plain.txt", " c".repeat(50));
    sandbox.write("r.toml", "[[source]]\ninputs = 'plain.txt'\n[[source]]\ninputs = 'in.jsonl'\nchat-template = 't.jinja'");
    sandbox.write("again.toml", "[[source]]\ninputs = 'plain.txt'\n[[source]]\ninputs = 'second'");
    for job in [
        "build --recipe r.toml --loss-mask -o first",
        "convert first --loss-mask -o second",
        "build --recipe again.toml --loss-mask -o third",
    ] {
        sandbox.run(job);
    }
    let documents = &sandbox
        .json("convert third --loss-mask -o out --seq-len 30 --long-chats drop")["documents"];
    assert_eq!(
        [&documents["dropped"], &documents["divided"]],
        [&json!({"longer_than_row": 1}), &json!(2)]
    );
    sandbox.fails(
        "convert third --loss-mask -o cut --seq-len 30 --pack concat",
        2,
        &["cut conversations"],
    );
}

#[test]
fn nothing_but_wanted_replies_is_trained_on_or_counted() {
    let mut record = turns(&["a", "bad", "note", "good one"]);
    record["messages"][2]["role"] = "system".into();
    let unclosed = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}";
    assert_eq!(
        built(unclosed, record.clone(), ""),
        "user: a\nassistant:« bad\nsystem:» note\nassistant:« good one\n$»"
    );
    record["messages"][1]["weight"] = 0.into();
    let sandbox = with(PLAIN, &[record, turns(&["many more words", "one"])]);
    sandbox.build("in.jsonl --chat-template t.jinja --loss-mask --min-words 2 --eos declared");
    assert_eq!(
        marked(&sandbox),
        ["### user\na$\n### assistant\nbad$\n### system\nnote$\n### assistant\n«good one$»\n"]
    );
    let sandbox = with(PLAIN, &[turns(&["Sorry?", "Yes."]), turns(&["a", "No", "b", "Sorry."])]);
    let flags = "--chat-template t.jinja --loss-mask --eos declared";
    sandbox.build(&format!(r"in.jsonl {flags} --drop-matching (?m)^Sorry.$"));
    assert_eq!(marked(&sandbox), ["### user\nSorry?$\n### assistant\n«Yes.$»\n"]);
    sandbox.build_fails("in.jsonl", 1, &["pass --chat"]);
}
