//! AVX2, and AVX-512 as Ice Lake and Zen 4 have it.

use std::arch::x86_64::*;

use super::{Job, Simd};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt");
        present.then_some(Self(()))
    }
}

#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
pub(super) fn run_avx2<J: Job>(proof: Avx2, job: J) -> J::Output {
    job.with_simd(proof)
}

impl Simd for Avx2 {
    #[inline(always)]
    fn between(self, block: &[u8; 64], low: u8, high: u8) -> u64 {
        let [first, second]: [__m256i; 2] = bytemuck::cast(*block);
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
        let [first, second]: [__m256i; 2] = bytemuck::cast(*block);
        // SAFETY: `self` proves AVX2, and nothing here touches memory.
        unsafe {
            let byte = _mm256_set1_epi8(byte as i8);
            let first = _mm256_cmpeq_epi8(first, byte);
            let second = _mm256_cmpeq_epi8(second, byte);
            join(_mm256_movemask_epi8(first), _mm256_movemask_epi8(second))
        }
    }

    #[inline(always)]
    fn min(self, values: &[[u32; 16]]) -> u32 {
        // SAFETY: `self` proves AVX2, and nothing here touches memory.
        unsafe {
            let mut least = _mm256_set1_epi32(-1);
            for block in values {
                let [first, second]: [__m256i; 2] = bytemuck::cast(*block);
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
            && is_x86_feature_detected!("avx512vbmi2");
        present.then_some(Self(()))
    }
}

#[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vbmi2,avx2,bmi1,bmi2,lzcnt,popcnt")]
pub(super) fn run_avx512<J: Job>(proof: Avx512, job: J) -> J::Output {
    job.with_simd(proof)
}

impl Simd for Avx512 {
    #[inline(always)]
    fn between(self, block: &[u8; 64], low: u8, high: u8) -> u64 {
        // SAFETY: `self` proves AVX-512, and nothing here touches memory.
        unsafe {
            let shifted = _mm512_sub_epi8(bytemuck::cast(*block), _mm512_set1_epi8(low as i8));
            _mm512_cmple_epu8_mask(shifted, _mm512_set1_epi8((high - low) as i8))
        }
    }

    #[inline(always)]
    fn equal(self, block: &[u8; 64], byte: u8) -> u64 {
        // SAFETY: `self` proves AVX-512, and nothing here touches memory.
        unsafe { _mm512_cmpeq_epi8_mask(bytemuck::cast(*block), _mm512_set1_epi8(byte as i8)) }
    }

    #[inline(always)]
    fn min(self, values: &[[u32; 16]]) -> u32 {
        // The wider registers gain nothing here.
        Avx2(()).min(values)
    }

    #[inline(always)]
    fn write_positions(self, mask: u64, base: usize, out: &mut [usize; 64]) {
        let all: [u8; 64] = std::array::from_fn(|at| at as u8);
        // SAFETY: `self` proves AVX-512 with VBMI2, and nothing here touches memory.
        let packed: [u8; 64] =
            bytemuck::cast(unsafe { _mm512_maskz_compress_epi8(mask, bytemuck::cast(all)) });
        let widen = |(position, &packed): (&mut usize, &u8)| *position = base + usize::from(packed);
        out[..24].iter_mut().zip(&packed[..24]).for_each(widen);
        if mask.count_ones() > 24 {
            out[24..].iter_mut().zip(&packed[24..]).for_each(widen);
        }
    }
}
