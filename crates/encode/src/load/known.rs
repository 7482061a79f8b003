//! The rank files that we know by their content, with what their makers' code adds to them.

use std::ops::Range;

use crate::Declared;
use crate::added::AddedToken;
use crate::vocabulary::Vocabulary;
use Special::{At, Named, Numbered};

pub(super) struct Known {
    /// Of each token's id, length and bytes.
    hash: u64,
    pub pattern: &'static str,
    special: &'static [Special],
    bos: Option<u32>,
    eos: u32,
    pad: Option<u32>,
    /// Whether its maker's code normalizes a text to NFC first.
    pub composes: bool,
}

/// Special tokens take the next id in turn, and are all written as `<|name|>`.
enum Special {
    At(u32),
    Named(&'static str),
    Numbered(&'static str, Range<u32>),
}

const fn openai(hash: u64, pattern: &'static str, special: &'static [Special], end: u32) -> Known {
    Known { hash, pattern, special, bos: Some(end), eos: end, pad: None, composes: false }
}

pub(super) const R50K: Known =
    openai(0x3882_4f2c_2063_699b, "gpt2", &[At(50_256), Named("endoftext")], 50_256);
const P50K: Known = Known { hash: 0x80a0_2f24_d08a_a6b8, ..R50K };
pub(super) const CL100K: Known = openai(
    0x6fb5_1880_2d59_c138,
    "cl100k",
    &[
        At(100_257),
        Named("endoftext fim_prefix fim_middle fim_suffix"),
        At(100_276),
        Named("endofprompt"),
    ],
    100_257,
);
pub(super) const O200K: Known = openai(
    0xb44b_3fb2_1bd7_171c,
    "o200k",
    &[At(199_999), Named("endoftext"), At(200_018), Named("endofprompt")],
    199_999,
);
/// The same ranks as gpt-oss uses them. Id 200,018 has two texts, as it has in tiktoken.
pub(super) const O200K_HARMONY: Known = Known {
    special: &[
        At(200_018),
        Named("endofprompt"),
        At(199_998),
        Named("startoftext endoftext reserved_200000 reserved_200001 return constrain"),
        Named("reserved_200004 channel start end message"),
        Numbered("reserved", 200_009..200_012),
        Named("call"),
        Numbered("reserved", 200_013..201_088),
    ],
    ..O200K
};

const LLAMA3: Known = Known {
    hash: 0x1c31_5dc0_9dc1_0f54,
    pattern: "llama3",
    special: &[
        At(128_000),
        Named("begin_of_text end_of_text"),
        Numbered("reserved_special_token", 0..2),
        Named("finetune_right_pad_id step_id start_header_id end_header_id"),
        Named("eom_id eot_id python_tag image"),
        Numbered("reserved_special_token", 2..246),
    ],
    bos: Some(128_000),
    eos: 128_001,
    pad: Some(128_004),
    composes: false,
};

const LLAMA4: Known = Known {
    hash: 0x10ee_9597_58ad_68ed,
    pattern: "o200k",
    special: &[
        At(200_000),
        Named("begin_of_text end_of_text fim_prefix fim_middle fim_suffix"),
        Named("header_start header_end eom eot step"),
        Numbered("text_post_train_reserved_special_token", 0..6),
        Named("python_start python_end finetune_right_pad"),
        Numbered("text_post_train_reserved_special_token", 8..69),
        Named("image_start image_end"),
        Numbered("vision_reserved_special_token", 0..2),
        Named("tile_x_separator tile_y_separator"),
        Numbered("vision_reserved_special_token", 2..6),
        Named("image vision_reserved_special_token_6 patch"),
        Numbered("vision_reserved_special_token", 7..1048),
        Numbered("reasoning_reserved_special_token", 0..8),
        Named("reasoning_thinking_start reasoning_thinking_end"),
        Numbered("reserved_special_token", 0..904),
    ],
    bos: Some(200_000),
    eos: 200_001,
    pad: Some(200_018),
    composes: false,
};

const QWEN: Known = Known {
    hash: 0x4943_0a6d_499d_3834,
    pattern: "qwen",
    special: &[At(151_643), Named("endoftext im_start im_end"), Numbered("extra", 0..205)],
    bos: None,
    eos: 151_643,
    pad: None,
    composes: true,
};

impl Known {
    pub fn recognize(vocabulary: &Vocabulary) -> Option<&'static Self> {
        let mut listed = Vec::new();
        for (id, bytes) in vocabulary.tokens() {
            listed.extend_from_slice([id, bytes.len() as u32].map(u32::to_le_bytes).as_flattened());
            listed.extend_from_slice(bytes);
        }
        let hash = twox_hash::XxHash3_64::oneshot(&listed);
        [&R50K, &P50K, &CL100K, &O200K, &LLAMA3, &LLAMA4, &QWEN]
            .into_iter()
            .find(|known| known.hash == hash)
    }

    pub fn special_tokens(&self) -> (Vec<AddedToken>, Declared) {
        let (mut tokens, mut ids) = (Vec::new(), 0..);
        for special in self.special {
            let names: Vec<_> = match special {
                At(id) => {
                    ids = *id..;
                    continue;
                }
                Named(names) => names.split(' ').map(|name| format!("<|{name}|>")).collect(),
                Numbered(name, numbers) => {
                    numbers.clone().map(|n| format!("<|{name}_{n}|>")).collect()
                }
            };
            tokens.extend(
                names.into_iter().zip(&mut ids).map(|(name, id)| AddedToken::special(id, name)),
            );
        }
        (tokens, Declared { bos: self.bos, eos: Some(self.eos), pad: self.pad })
    }
}
