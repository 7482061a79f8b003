//! Arm's NEON.

use std::arch::aarch64::*;

use super::{Keys, Search, Simd};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Neon(());

impl Neon {
    /// The usual targets all have it, so code needs no second compilation for it.
    pub fn detect() -> Option<Self> {
        cfg!(target_feature = "neon").then_some(Self(()))
    }

    /// A bit for each byte of these, which are all ones or all zeros.
    #[inline(always)]
    fn bits(self, lanes: [uint8x16_t; 4]) -> u64 {
        let weights: uint8x16_t = bytemuck::cast([0x8040_2010_0804_0201_u64; 2]);
        // SAFETY: `self` proves NEON, and nothing here touches memory.
        unsafe {
            let [a, b, c, d] = lanes.map(|lane| vandq_u8(lane, weights));
            // Adding neighbours three times over sums each eight bytes into one.
            let quarters = vpaddq_u8(vpaddq_u8(a, b), vpaddq_u8(c, d));
            vgetq_lane_u64::<0>(vreinterpretq_u64_u8(vpaddq_u8(quarters, quarters)))
        }
    }
}

impl Keys for Neon {}

impl Simd for Neon {
    #[inline(always)]
    fn between(self, block: &[u8; 64], low: u8, high: u8) -> u64 {
        let lanes: [uint8x16_t; 4] = bytemuck::cast(*block);
        // SAFETY: `self` proves NEON, and nothing here touches memory.
        self.bits(lanes.map(|lane| unsafe {
            vcleq_u8(vsubq_u8(lane, vdupq_n_u8(low)), vdupq_n_u8(high - low))
        }))
    }

    #[inline(always)]
    fn equal(self, block: &[u8; 64], byte: u8) -> u64 {
        let lanes: [uint8x16_t; 4] = bytemuck::cast(*block);
        // SAFETY: `self` proves NEON, and nothing here touches memory.
        self.bits(lanes.map(|lane| unsafe { vceqq_u8(lane, vdupq_n_u8(byte)) }))
    }
}

impl Search for Neon {
    #[inline(always)]
    fn min(self, values: &[[u32; 16]]) -> u32 {
        // SAFETY: `self` proves NEON, and nothing here touches memory.
        unsafe {
            let mut least = vdupq_n_u32(u32::MAX);
            for block in values {
                let [a, b, c, d]: [uint32x4_t; 4] = bytemuck::cast(*block);
                least = vminq_u32(least, vminq_u32(vminq_u32(a, b), vminq_u32(c, d)));
            }
            vminvq_u32(least)
        }
    }
}
