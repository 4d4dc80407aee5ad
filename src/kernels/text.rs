//! Byte-level routines for text. They use baseline SIMD alone, so they inline anywhere.

use fearless_simd::{prelude::*, u8x16, u8x64};

/// The bytes that a buffer must have after its text, so that wide loads stay inside it.
pub const PADDING: usize = 64;

macro_rules! baseline {
    ($simd:pat => $body:expr) => {{
        #[cfg(target_arch = "x86_64")]
        let result = {
            let $simd = super::simd::portable();
            $body
        };
        #[cfg(not(target_arch = "x86_64"))]
        let result = fearless_simd::dispatch!(fearless_simd::Level::baseline(), $simd => $body);
        result
    }};
}

/// Bit `i` says whether byte `i` of the first 64 is a space.
#[inline(always)]
pub fn space_bits(bytes: &[u8]) -> u64 {
    baseline!(simd => u8x64::from_slice(simd, &bytes[..64]).simd_eq(b' ').to_bitmask())
}

/// Which ASCII characters [`fold_ascii`] turns into spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blank {
    /// No character.
    Nothing,
    /// Those that Python's `\s` matches.
    Whitespace,
    /// Those that Python's `\W` matches.
    NonWord,
}

/// Folds 16 bytes into `folded`, and returns how many of them come before the first non-ASCII one.
#[inline(always)]
pub fn fold_ascii(bytes: &[u8], lowercase: bool, blank: Blank, folded: &mut [u8]) -> usize {
    baseline!(simd => {
        let bytes = u8x16::from_slice(simd, &bytes[..16]);
        let within = |bytes: u8x16<_>, low: u8, high: u8| (bytes - low).simd_le(high - low);
        let letters = within(bytes | 0x20, b'a', b'z');
        let kept = match blank {
            Blank::Nothing => within(bytes, 0, 0xff),
            Blank::Whitespace => !(within(bytes, 0x09, 0x0d) | within(bytes, 0x1c, 0x1f)),
            Blank::NonWord => letters | within(bytes, b'0', b'9') | bytes.simd_eq(b'_'),
        };
        let cased = letters.select(bytes | if lowercase { 0x20 } else { 0 }, bytes);
        kept.select(cased, u8x16::splat(simd, b' ')).store_slice(&mut folded[..16]);
        (bytes.simd_ge(0x80).to_bitmask() | 1 << 16).trailing_zeros() as usize
    })
}

/// Appleby's MurmurHash3 (x86, 32 bits, seed 0) of the first `len` bytes. Four more must follow.
#[inline(always)]
pub fn murmur3(bytes: &[u8], len: usize) -> u32 {
    let scramble = |k: u32| k.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    let (blocks, _) = bytes.as_chunks::<4>();
    let tail = u32::from_le_bytes(blocks[len / 4]) & ((1 << (8 * (len % 4))) - 1);
    let mut hash = 0u32;
    for &block in &blocks[..len / 4] {
        hash ^= scramble(u32::from_le_bytes(block));
        hash = hash.rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64);
    }
    hash ^= scramble(tail) ^ len as u32;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    hash ^ hash >> 16
}

/// The number that the leading digits of eight bytes spell, and how many digits there are.
#[inline(always)]
pub fn leading_digits(bytes: [u8; 8]) -> (u64, usize) {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let digits = u64::from_le_bytes(bytes) ^ (EACH * b'0' as u64);
    let above_nine = (digits.wrapping_add(EACH * 0x76) | digits) & (EACH * 0x80);
    let count = above_nine.trailing_zeros() / 8;
    // Neighbours merge three times: into numbers of two digits, of four, and of eight.
    let mut value = digits.unbounded_shl(64 - 8 * count);
    value = (value.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    value = (value.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (value.wrapping_mul(10_000 << 32 | 1) >> 32, count as usize)
}
