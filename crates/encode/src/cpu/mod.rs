//! The instruction sets that we use, chosen at run time. All `unsafe` code of this crate is here.
//!
//! Holding an `Avx2`, `Avx512` or `Neon` proves that the processor has those instructions, so callers stay
//! safe. Without any, plain code runs, which is also what tests compare the SIMD code with.

#![allow(unsafe_code)]

mod atomic_words;
mod keys;
#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
mod neon;
mod runs;
mod search;
mod unescape;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use atomic_words::AtomicWords;
pub(crate) use keys::{Key, Keys, Plain};
pub use runs::bound_nonzero_runs;
pub(crate) use search::Search;
pub use unescape::push_unescaped;

/// Compares 64 bytes at once. Bit `i` of each result is about byte `i`.
pub(crate) trait Simd: Keys + Search {
    /// Whether [`Self::translate`] and [`Self::compress`] take an instruction or two.
    const MOVES_BYTES: bool = false;

    /// The bytes from `low` to `high`, inclusive.
    fn between(self, block: &[u8; 64], low: u8, high: u8) -> u64;
    fn equal(self, block: &[u8; 64], byte: u8) -> u64;

    /// Replaces each byte of `mask` with the entry of `table` for its low seven bits.
    fn translate(self, block: &[u8; 64], mask: u64, table: &[u8; 128]) -> [u8; 64] {
        let translated = |at: usize| table[usize::from(block[at] % 128)];
        std::array::from_fn(|at| if mask >> at & 1 == 1 { translated(at) } else { block[at] })
    }

    /// The bytes of `mask`, and then zeros.
    fn compress(self, block: &[u8; 64], mask: u64) -> [u8; 64] {
        let mut kept = (0..64).filter(|at| mask >> at & 1 == 1);
        std::array::from_fn(|_| kept.next().map_or(0, |at| block[at]))
    }

    /// Writes `base` plus the position of each bit of `mask`, and anything after those.
    #[inline(always)]
    fn write_positions(self, mut mask: u64, base: usize, out: &mut [usize; 64]) {
        // Whole groups are written, used or not: a loop of the exact length mispredicts its exit.
        for group in out.as_chunks_mut::<16>().0 {
            for position in group {
                *position = base + mask.trailing_zeros() as usize;
                mask &= mask.wrapping_sub(1);
            }
            if mask == 0 {
                break;
            }
        }
    }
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
    #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
    Neon(neon::Neon),
}

static CHOSEN: std::sync::LazyLock<Result<Cpu, String>> = std::sync::LazyLock::new(|| {
    let asked = std::env::var("TOKMILL_SIMD").unwrap_or_default();
    let is_asked = |cpu: &Cpu| asked.is_empty() || cpu.name().eq_ignore_ascii_case(asked.trim());
    Cpu::available().filter(is_asked).last().ok_or_else(|| {
        let names: Vec<_> = Cpu::available().map(Cpu::name).collect();
        format!("TOKMILL_SIMD is {asked:?}, but this processor has {}", names.join(", "))
    })
});

/// The name of the instruction set in use, or what is wrong with `TOKMILL_SIMD`.
pub fn instruction_set() -> Result<&'static str, &'static str> {
    CHOSEN.as_ref().map(|cpu| cpu.name()).map_err(String::as_str)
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
            #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
            neon::Neon::detect().map(Self::Neon),
        ]
        .into_iter()
        .flatten()
    }

    /// The fastest, unless `TOKMILL_SIMD` names another.
    pub fn chosen() -> Self {
        CHOSEN.as_ref().copied().unwrap_or(Self::Plain)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
            Self::Neon(_) => "neon",
        }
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
            #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
            Self::Neon(proof) => job.with_simd(proof),
        }
    }
}

/// Runs plain code as the compiler makes it for the chosen instruction set. Mark `work` and what it
/// calls `#[inline(always)]`.
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    struct Work<F>(F);

    impl<T, F: FnOnce() -> T> Job for Work<F> {
        type Output = T;

        #[inline(always)]
        fn with_simd(self, _: impl Simd) -> T {
            self.0()
        }

        #[inline(always)]
        fn plain(self) -> T {
            self.0()
        }
    }

    Cpu::chosen().run(Work(work))
}

/// Starts loading `value` into the processor's cache. It has no effect on results.
#[inline(always)]
pub(crate) fn prefetch<T>(value: &T) {
    prefetch_at(std::slice::from_ref(value), 0);
}

/// The same for an element of `values`, with no check that there is one.
#[inline(always)]
pub(crate) fn prefetch_at<T>(values: &[T], index: usize) {
    let address = values.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: every AArch64 processor has this instruction, and it never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Starts loading the first kilobyte of `bytes`. The processor follows on by itself once they are read.
pub fn prefetch_start(bytes: &[u8]) {
    (0..bytes.len().min(1024)).step_by(64).for_each(|at| prefetch_at(bytes, at));
}
