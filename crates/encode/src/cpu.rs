//! The instruction sets that we use, chosen at run time. All `unsafe` code of tokmill is here.
//!
//! Holding an `Avx2` or `Avx512` proves that the processor has those instructions, so callers stay
//! safe. Without either, `split::plain` runs, which is also what tests compare the SIMD code with.

#![allow(unsafe_code)]

/// Compares 64 bytes at once. Bit `i` of each result is about byte `i`.
pub(crate) trait Simd: Copy {
    /// The bytes from `low` to `high`, inclusive.
    fn between(self, block: &[u8; 64], low: u8, high: u8) -> u64;
    fn equal(self, block: &[u8; 64], byte: u8) -> u64;
}

/// Work that is compiled once for each instruction set. Mark both methods `#[inline(always)]`.
pub(crate) trait Job {
    type Output;
    fn with_simd(self, simd: impl Simd) -> Self::Output;
    fn plain(self) -> Self::Output;
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Cpu {
    Plain,
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
}

impl Cpu {
    /// Every instruction set that this processor has, the fastest last.
    pub fn available() -> impl Iterator<Item = Self> {
        [
            Some(Self::Plain),
            #[cfg(target_arch = "x86_64")]
            x86::Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            x86::Avx512::detect().map(Self::Avx512),
        ]
        .into_iter()
        .flatten()
    }

    pub fn fastest() -> Self {
        Self::available().last().unwrap_or(Self::Plain)
    }

    pub fn run<J: Job>(self, job: J) -> J::Output {
        match self {
            Self::Plain => job.plain(),
            // SAFETY: `Avx2::detect` is the only constructor, and it saw these features.
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(proof) => unsafe { x86::run_avx2(proof, job) },
            // SAFETY: `Avx512::detect` is the only constructor, and it saw these features.
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(proof) => unsafe { x86::run_avx512(proof, job) },
        }
    }
}

/// Starts loading `value` into the processor's cache. It has no effect on results.
#[inline(always)]
pub(crate) fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

#[cfg(target_arch = "x86_64")]
mod x86 {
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
                && is_x86_feature_detected!("avx512vl");
            present.then_some(Self(()))
        }
    }

    #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx2,bmi1,bmi2,lzcnt,popcnt")]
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
    }
}
