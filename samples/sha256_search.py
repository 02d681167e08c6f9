"""Finds this program's own demo word from its SHA-256 digest, by hashing every word of a seven-letter alphabet."""

import hashlib
import math
import struct

import common

DEMO_WORD = b"parallelgpu"
ALPHABET = bytes(sorted(set(DEMO_WORD)))

# FIPS 180-4 defines the constants as the first 32 bits after the point in the roots of the first primes.
MASK = 2**32 - 1
PRIMES = [n for n in range(2, 312) if all(n % d for d in range(2, n))]
INITIAL_STATE = tuple(int(math.sqrt(prime) * 2**32) & MASK for prime in PRIMES[:8])
ROUND_CONSTANTS = tuple(int(math.cbrt(prime) * 2**32) & MASK for prime in PRIMES)


def rotate(x, bits):
    return (x >> bits | x << 32 - bits) & MASK


def sha256(message):
    """The digest, as eight numbers, of up to 55 bytes."""
    w = [0] * 16
    for position, byte in enumerate([*message, 0x80]):
        w[position // 4] |= byte << 24 - position % 4 * 8
    w[15] = 8 * len(message)
    for t in range(16, 64):
        s0 = rotate(w[t - 15], 7) ^ rotate(w[t - 15], 18) ^ w[t - 15] >> 3
        s1 = rotate(w[t - 2], 17) ^ rotate(w[t - 2], 19) ^ w[t - 2] >> 10
        w.append((w[t - 16] + s0 + w[t - 7] + s1) & MASK)

    a, b, c, d, e, f, g, h = INITIAL_STATE
    for constant, word in zip(ROUND_CONSTANTS, w, strict=True):
        t1 = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + (e & f ^ ~e & g) + constant + word
        t2 = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + (a & b ^ a & c ^ b & c)
        a, b, c, d, e, f, g, h = (t1 + t2) & MASK, a, b, c, (d + t1) & MASK, e, f, g
    return [(old + new) & MASK for old, new in zip(INITIAL_STATE, (a, b, c, d, e, f, g, h), strict=True)]


def spell(number, length):
    """The letters of the word with this number."""
    letters = []
    for _ in range(length):
        number, digit = divmod(number, len(ALPHABET))
        letters.append(ALPHABET[digit])
    return letters


def search(gpu, digest, length):
    wanted = list(struct.unpack(">8I", digest))
    found = []
    for batch in common.batches(range(len(ALPHABET) ** length), 2**22, "Hashing"):
        found.extend(gpu.collect(batch, lambda number: number if sha256(spell(number, length)) == wanted else None))
    return [bytes(spell(number, length)) for number in found]


def main():
    args = common.parser(__doc__, 8, "letters in the word", common.whole_number(most=len(DEMO_WORD))).parse_args()
    digest = hashlib.sha256(DEMO_WORD[: args.size]).digest()

    with common.open_device(args) as gpu, common.timer(f"{len(ALPHABET) ** args.size:,} words, with compilation"):
        words = search(gpu, digest, args.size)
    print(f"{digest.hex()} is the digest of", *(word.decode() for word in words))
    common.check([hashlib.sha256(word).digest() for word in words] == [digest], "hashlib gives that word that digest")


if __name__ == "__main__":
    main()
