//! The XXH3-128 of a file that is being written, worked out on all threads.
//!
//! XXH3 sums each block of 1 KiB by itself into eight words, and only then mixes those into its
//! state. So threads can take the sums side by side, and a sixteenth of the data is left to go
//! through in order. No crate exposes that seam. The tests compare the result with `twox-hash`.

use std::array;
use std::sync::LazyLock;

use twox_hash::XxHash3_128;

const BLOCK_BYTES: usize = 1024;
const BLOCK_WORDS: usize = BLOCK_BYTES / 8;
const STRIPE_BYTES: usize = 64;
/// The state begins as these primes of the specification. Three serve as multipliers too.
const PRIMES: Lanes = [
    0xC2B2_AE3D,
    0x9E37_79B1_85EB_CA87,
    0xC2B2_AE3D_27D4_EB4F,
    0x1656_67B1_9E37_79F9,
    0x85EB_CA77_C2B2_AE63,
    0x85EB_CA77,
    0x27D4_EB2F_1656_67C5,
    0x9E37_79B1,
];
const AVALANCHE_PRIME: u64 = 0x1656_6791_9E37_79F9;
/// The offsets in the secret of the keys for each purpose.
const SCRAMBLE_KEYS: usize = 128;
const LAST_STRIPE_KEYS: usize = 121;
const LOW_KEYS: usize = 11;
const HIGH_KEYS: usize = 117;

static SECRET: LazyLock<Box<[u8]>> = LazyLock::new(|| XxHash3_128::new().into_secret());
/// The key of each word of a block.
static BLOCK_KEYS: LazyLock<[u64; BLOCK_WORDS]> =
    LazyLock::new(|| array::from_fn(|word| lanes(&SECRET[word / 8 * 8..])[word % 8]));

type Lanes = [u64; 8];

pub(crate) struct FileChecksum {
    state: Lanes,
    length: u64,
    /// The last bytes, up to a block of them. The last block is not mixed in until more follows.
    recent: Vec<u8>,
}

/// Most of the work of adding some bytes to a checksum, done ahead.
pub(crate) struct BlockSums {
    offset: u64,
    length: usize,
    sums: Vec<Lanes>,
}

impl BlockSums {
    /// For `bytes` that lie at `offset` in their file.
    pub fn of(offset: u64, bytes: &[u8]) -> Self {
        Self { offset, length: bytes.len(), sums: block_sums(offset, bytes).collect() }
    }
}

impl Default for FileChecksum {
    fn default() -> Self {
        Self { state: PRIMES, length: 0, recent: Vec::new() }
    }
}

impl FileChecksum {
    pub fn add(&mut self, bytes: &[u8]) {
        self.add_summed(bytes, block_sums(self.length, bytes));
    }

    /// Adds `runs` one after the other. `sums` spare the work on the bytes that they were taken of.
    pub fn add_all<'s>(&mut self, runs: &[&[u8]], sums: impl Iterator<Item = &'s BlockSums>) {
        let mut sums = sums.peekable();
        for &(mut run) in runs {
            while let Some(next) = sums.next_if(|next| next.offset <= self.length) {
                if next.offset == self.length
                    && let Some(summed) = run.split_off(..next.length)
                {
                    self.add_summed(summed, next.sums.iter().copied());
                }
                if run.is_empty() {
                    break;
                }
            }
            self.add(run);
        }
    }

    fn add_summed(&mut self, bytes: &[u8], sums: impl Iterator<Item = Lanes>) {
        let (rest_of_block, later) = split_at_block(self.length, bytes);
        self.remember(rest_of_block);
        if !later.is_empty() {
            let held = (self.length > 0).then(|| sum_of_stripes(&self.recent, &SECRET));
            let keys = lanes(&SECRET[SCRAMBLE_KEYS..]);
            for sum in held.into_iter().chain(sums) {
                let state = plus(self.state, sum);
                self.state = array::from_fn(|lane| {
                    (state[lane] ^ state[lane] >> 47 ^ keys[lane]).wrapping_mul(PRIMES[7])
                });
            }
            self.remember(later);
        }
    }

    fn remember(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        self.recent.extend(&bytes[bytes.len().saturating_sub(BLOCK_BYTES)..]);
        self.recent.drain(..self.recent.len().saturating_sub(BLOCK_BYTES));
    }

    /// As `xxhsum -H2` prints it.
    pub fn hex(&self) -> String {
        let Self { length, ref recent, .. } = *self;
        if length <= BLOCK_BYTES as u64 {
            return format!("{:032x}", XxHash3_128::oneshot(recent));
        }
        let last_block_start = BLOCK_BYTES - 1 - ((length - 1) % BLOCK_BYTES as u64) as usize;
        let stripes = sum_of_stripes(&recent[last_block_start..BLOCK_BYTES - 1], &SECRET);
        let last =
            sum_of_stripes(&recent[BLOCK_BYTES - STRIPE_BYTES..], &SECRET[LAST_STRIPE_KEYS..]);
        let state = plus(plus(self.state, stripes), last);
        let low = merge(state, LOW_KEYS, length.wrapping_mul(PRIMES[1]));
        let high = merge(state, HIGH_KEYS, !length.wrapping_mul(PRIMES[2]));
        format!("{high:016x}{low:016x}")
    }
}

/// Divides `bytes`, which lie at `offset` in the file, where the first block among them begins.
fn split_at_block(offset: u64, bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.len().min((offset.wrapping_neg() % BLOCK_BYTES as u64) as usize))
}

/// The sum of each block that lies wholly in `bytes`, and is followed by more of them.
fn block_sums(offset: u64, bytes: &[u8]) -> impl Iterator<Item = Lanes> {
    let (_, aligned) = split_at_block(offset, bytes);
    let (blocks, _) = aligned[..aligned.len().saturating_sub(1)].as_chunks::<BLOCK_BYTES>();
    blocks.iter().map(|block| sum_of_block(block, &BLOCK_KEYS))
}

/// As [`sum_of_stripes`], in a shape that the compiler vectorizes, which takes 40% of the time.
fn sum_of_block(block: &[u8; BLOCK_BYTES], keys: &[u64; BLOCK_WORDS]) -> Lanes {
    const QUARTER: usize = BLOCK_WORDS / 4;
    let (values, mut products, mut words) =
        (block.as_chunks().0, [0_u64; QUARTER], [0_u64; QUARTER]);
    for at in 0..QUARTER {
        for word in [at, at + QUARTER, at + 2 * QUARTER, at + 3 * QUARTER] {
            let value = u64::from_le_bytes(values[word]);
            products[at] = products[at].wrapping_add(product_of_halves(value ^ keys[word]));
            words[at] = words[at].wrapping_add(value);
        }
    }
    let total = |sums: &[u64; QUARTER], lane: usize| {
        (0..QUARTER / 8).fold(0_u64, |total, stripe| total.wrapping_add(sums[8 * stripe + lane]))
    };
    array::from_fn(|lane| total(&products, lane).wrapping_add(total(&words, lane ^ 1)))
}

fn product_of_halves(word: u64) -> u64 {
    (word & 0xFFFF_FFFF) * (word >> 32)
}

/// Each stripe takes its keys from one word further on in `secret`. A short one is left out.
fn sum_of_stripes(bytes: &[u8], secret: &[u8]) -> Lanes {
    let (mut products, mut words) = ([0; 8], [0; 8]);
    for (number, stripe) in bytes.as_chunks::<STRIPE_BYTES>().0.iter().enumerate() {
        let (values, keys) = (lanes(stripe), lanes(&secret[8 * number..]));
        let keyed: Lanes = array::from_fn(|lane| values[lane] ^ keys[lane]);
        products = plus(products, keyed.map(product_of_halves));
        words = plus(words, values);
    }
    plus(products, array::from_fn(|lane| words[lane ^ 1]))
}

fn merge(state: Lanes, keys_offset: usize, mut hash: u64) -> u64 {
    let keys = lanes(&SECRET[keys_offset..]);
    for lane in [0, 2, 4, 6] {
        let [left, right] = [lane, lane + 1].map(|lane| u128::from(state[lane] ^ keys[lane]));
        hash = hash.wrapping_add((left * right) as u64 ^ ((left * right) >> 64) as u64);
    }
    hash = (hash ^ hash >> 37).wrapping_mul(AVALANCHE_PRIME);
    hash ^ hash >> 32
}

fn lanes(bytes: &[u8]) -> Lanes {
    bytemuck::pod_read_unaligned::<Lanes>(&bytes[..STRIPE_BYTES]).map(u64::from_le)
}

fn plus(left: Lanes, right: Lanes) -> Lanes {
    array::from_fn(|lane| left[lane].wrapping_add(right[lane]))
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(super::testing::seeded(500))]
    #[test]
    fn the_checksum_is_xxh3_however_the_file_is_divided(
        runs in proptest::collection::vec((0..50_usize, -1..=1_isize), 0..8),
        together in 1..4_usize,
    ) {
        let (mut checksum, mut file) = (FileChecksum::default(), Vec::new());
        for group in runs.chunks(together) {
            let start = file.len();
            let ends = Vec::from_iter(group.iter().map(|&(stripes, more)| {
                let end = file.len() + (stripes * STRIPE_BYTES).saturating_add_signed(more);
                let noise = |at: usize| super::hash::of_bytes(&at.to_le_bytes()) as u8;
                file.extend((file.len()..end).map(noise));
                end
            }));
            let starts = [start].into_iter().chain(ends.clone());
            match Vec::from_iter(starts.zip(ends).map(|(start, end)| &file[start..end]))[..] {
                [only] => checksum.add(only),
                ref several => {
                    // Some sums are missing, and the others are of halves of the runs.
                    let (mut offset, mut sums) = (start as u64, Vec::new());
                    for half in several.iter().flat_map(|run| <[_; 2]>::from(run.split_at(run.len() / 2))) {
                        sums.extend((half.len() % 5 > 0).then(|| BlockSums::of(offset, half)));
                        // These are of bytes that began earlier, or that go on past all runs.
                        sums.extend((start > 0).then(|| BlockSums::of(start as u64 - 1, &[7; 3000])));
                        sums.extend((half.len() % 5 == 0).then(|| BlockSums::of(offset, &[7; 20_000])));
                        offset += half.len() as u64;
                    }
                    checksum.add_all(several, sums.iter());
                }
            }
            assert_eq!(checksum.hex(), super::hash::Checksum::of(&file).hex());
        }
    }
}
