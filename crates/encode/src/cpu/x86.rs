//! AVX2, and AVX-512 as Ice Lake and Zen 4 have it.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::keys::LENGTH_MASKS;
use super::{Job, Key, Keys, Search, Simd};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("aes")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt");
        present.then_some(Self(()))
    }
}

#[target_feature(enable = "aes,avx2,bmi1,bmi2,lzcnt,popcnt")]
pub(super) fn run_avx2<J: Job>(proof: Avx2, job: J) -> J::Output {
    job.with_simd(proof)
}

/// A key's hash is three rounds of AES with this for each round's key. Two rounds leave more words
/// in one bucket.
const ROUND_KEY: [u64; 2] = [0x243f_6a88_85a3_08d3, 0x9e37_79b9_7f4a_7c15];

impl Keys for Avx2 {
    #[inline(always)]
    fn write_key(self, bytes: &[u8; 16], length: usize, key: &mut Key) -> u32 {
        // SAFETY: `self` proves AES, and nothing here touches memory.
        unsafe {
            let mut state = _mm_andnot_si128(cast(*bytes), cast(LENGTH_MASKS[length.min(16)]));
            *key = cast(state);
            for _ in 0..3 {
                state = _mm_aesenc_si128(state, cast(ROUND_KEY));
            }
            _mm_cvtsi128_si32(state) as u32
        }
    }
}

impl Simd for Avx2 {
    #[inline(always)]
    fn between(self, block: &[u8; 64], low: u8, high: u8) -> u64 {
        let [first, second]: [__m256i; 2] = cast(*block);
        // SAFETY: `self` proves AVX2, and nothing here touches memory.
        unsafe {
            // AVX2 compares signed bytes only, so move `low` to -128.
            let shift = _mm256_set1_epi8(0x80u8.wrapping_sub(low) as i8);
            let limit = _mm256_set1_epi8((high - low).wrapping_add(0x81) as i8);
            let first = _mm256_cmpgt_epi8(limit, _mm256_add_epi8(first, shift));
            let second = _mm256_cmpgt_epi8(limit, _mm256_add_epi8(second, shift));
            join(_mm256_movemask_epi8(first), _mm256_movemask_epi8(second))
        }
    }

    #[inline(always)]
    fn equal(self, block: &[u8; 64], byte: u8) -> u64 {
        let [first, second]: [__m256i; 2] = cast(*block);
        // SAFETY: `self` proves AVX2, and nothing here touches memory.
        unsafe {
            let byte = _mm256_set1_epi8(byte as i8);
            let first = _mm256_cmpeq_epi8(first, byte);
            let second = _mm256_cmpeq_epi8(second, byte);
            join(_mm256_movemask_epi8(first), _mm256_movemask_epi8(second))
        }
    }
}

impl Search for Avx2 {
    #[inline(always)]
    fn find(self, slots: &[u64; 8], key: u64, value_bits: u32) -> u64 {
        let [first, second]: [__m256i; 2] = cast(*slots);
        // SAFETY: `self` proves AVX2, and nothing here touches memory.
        unsafe {
            let (key, shift) =
                (_mm256_set1_epi64x(key as i64), _mm_cvtsi32_si128(value_bits as i32));
            let first =
                _mm256_and_si256(first, _mm256_cmpeq_epi64(_mm256_srl_epi64(first, shift), key));
            let second =
                _mm256_and_si256(second, _mm256_cmpeq_epi64(_mm256_srl_epi64(second, shift), key));
            let four = _mm256_or_si256(first, second);
            let two =
                _mm_or_si128(_mm256_castsi256_si128(four), _mm256_extracti128_si256::<1>(four));
            _mm_cvtsi128_si64(_mm_or_si128(two, _mm_unpackhi_epi64(two, two))) as u64
        }
    }

    #[inline(always)]
    fn min(self, values: &[[u32; 16]]) -> u32 {
        // SAFETY: `self` proves AVX2, and nothing here touches memory.
        unsafe {
            let mut least = _mm256_set1_epi32(-1);
            for block in values {
                let [first, second]: [__m256i; 2] = cast(*block);
                least = _mm256_min_epu32(least, _mm256_min_epu32(first, second));
            }
            let four =
                _mm_min_epu32(_mm256_castsi256_si128(least), _mm256_extracti128_si256::<1>(least));
            let two = _mm_min_epu32(four, _mm_shuffle_epi32::<0b1110>(four));
            _mm_cvtsi128_si32(_mm_min_epu32(two, _mm_shuffle_epi32::<1>(two))) as u32
        }
    }
}

#[inline(always)]
fn join(first: i32, second: i32) -> u64 {
    u64::from(first as u32) | u64::from(second as u32) << 32
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let present = Avx2::detect().is_some()
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vbmi")
            && is_x86_feature_detected!("avx512vbmi2")
            && is_x86_feature_detected!("vaes");
        present.then_some(Self(()))
    }
}

#[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vbmi,avx512vbmi2,vaes")]
#[target_feature(enable = "aes,avx2,bmi1,bmi2,lzcnt,popcnt")]
pub(super) fn run_avx512<J: Job>(proof: Avx512, job: J) -> J::Output {
    job.with_simd(proof)
}

/// Each byte is `first` plus its position divided by `run`, where positions wrap at `period`.
const fn counting(first: usize, run: usize, period: usize) -> [u8; 64] {
    let (mut bytes, mut at) = ([0; 64], 0);
    while at < 64 {
        bytes[at] = (first + at % period / run) as u8;
        at += 1;
    }
    bytes
}

/// The position of each bit of `mask`, and then zeros.
#[inline(always)]
fn positions(proof: Avx512, mask: u64) -> __m512i {
    cast(proof.compress(&const { counting(0, 1, 64) }, mask))
}

/// For each four pre-tokens of a window, the number of each one sixteen times over.
static QUARTETS: [[u8; 64]; 16] = {
    let (mut quartets, mut quartet) = ([[0; 64]; 16], 0);
    while quartet < 16 {
        quartets[quartet] = counting(4 * quartet, 16, 64);
        quartet += 1;
    }
    quartets
};

impl Keys for Avx512 {
    const HAS_WINDOW_KEYS: bool = true;

    #[inline(always)]
    fn write_key(self, bytes: &[u8; 16], length: usize, key: &mut Key) -> u32 {
        Avx2(()).write_key(bytes, length, key)
    }

    /// Each register takes the keys of four pre-tokens, straight from the window's own register.
    #[inline(always)]
    fn write_window_keys(
        self,
        block: &[u8; 64],
        ends: u64,
        group: usize,
        keys: &mut [Key; 16],
        hashes: &mut [u32; 16],
    ) {
        let (starts, ends) = (positions(self, ends | 1), positions(self, ends));
        // SAFETY: `self` proves AVX-512 with VBMI and VAES, and nothing here touches memory.
        unsafe {
            let flipped = _mm512_xor_si512(cast(*block), _mm512_set1_epi8(-1));
            let mut all_hashes = _mm512_setzero_si512();
            for (quartet, keys) in keys.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                let numbers = cast(QUARTETS[4 * group + quartet]);
                let offsets = cast(const { counting(0, 1, 16) });
                let sources = _mm512_add_epi8(_mm512_permutexvar_epi8(numbers, starts), offsets);
                let own = _mm512_cmplt_epu8_mask(sources, _mm512_permutexvar_epi8(numbers, ends));
                let mut state = _mm512_maskz_permutexvar_epi8(own, sources, flipped);
                *keys = cast(state);
                for _ in 0..3 {
                    state = _mm512_aesenc_epi128(state, cast([ROUND_KEY; 4]));
                }
                let first_words = cast([[0_u32, 4, 8, 12]; 4]);
                let lanes = 0xf << (4 * quartet);
                all_hashes = _mm512_mask_permutexvar_epi32(all_hashes, lanes, first_words, state);
            }
            *hashes = cast(all_hashes);
        }
    }
}

impl Search for Avx512 {
    #[inline(always)]
    fn find(self, slots: &[u64; 8], key: u64, value_bits: u32) -> u64 {
        // SAFETY: `self` proves AVX-512, and nothing here touches memory.
        unsafe {
            let keys = _mm512_srl_epi64(cast(*slots), _mm_cvtsi32_si128(value_bits as i32));
            let found = _mm512_cmpeq_epi64_mask(keys, _mm512_set1_epi64(key as i64));
            let first = _mm512_maskz_compress_epi64(found, cast(*slots));
            _mm_cvtsi128_si64(_mm512_castsi512_si128(first)) as u64
        }
    }

    #[inline(always)]
    fn min(self, values: &[[u32; 16]]) -> u32 {
        // The wider registers gain nothing here.
        Avx2(()).min(values)
    }
}

impl Simd for Avx512 {
    const MOVES_BYTES: bool = true;

    #[inline(always)]
    fn between(self, block: &[u8; 64], low: u8, high: u8) -> u64 {
        // SAFETY: `self` proves AVX-512, and nothing here touches memory.
        unsafe {
            let shifted = _mm512_sub_epi8(cast(*block), _mm512_set1_epi8(low as i8));
            _mm512_cmple_epu8_mask(shifted, _mm512_set1_epi8((high - low) as i8))
        }
    }

    #[inline(always)]
    fn equal(self, block: &[u8; 64], byte: u8) -> u64 {
        // SAFETY: `self` proves AVX-512, and nothing here touches memory.
        unsafe { _mm512_cmpeq_epi8_mask(cast(*block), _mm512_set1_epi8(byte as i8)) }
    }

    #[inline(always)]
    fn translate(self, block: &[u8; 64], mask: u64, table: &[u8; 128]) -> [u8; 64] {
        let [low, high]: [__m512i; 2] = cast(*table);
        // SAFETY: `self` proves AVX-512 with VBMI, and nothing here touches memory.
        cast(unsafe { _mm512_mask2_permutex2var_epi8(low, cast(*block), mask, high) })
    }

    #[inline(always)]
    fn compress(self, block: &[u8; 64], mask: u64) -> [u8; 64] {
        // SAFETY: `self` proves AVX-512 with VBMI2, and nothing here touches memory.
        cast(unsafe { _mm512_maskz_compress_epi8(mask, cast(*block)) })
    }

    #[inline(always)]
    fn write_positions(self, mask: u64, base: usize, out: &mut [usize; 64]) {
        let packed: [u8; 64] = cast(positions(self, mask));
        let widen = |(position, &packed): (&mut usize, &u8)| *position = base + usize::from(packed);
        out[..16].iter_mut().zip(&packed[..16]).for_each(widen);
        if mask.count_ones() > 16 {
            out[16..].iter_mut().zip(&packed[16..]).for_each(widen);
        }
    }
}
