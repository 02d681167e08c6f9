"""Factors a number by trying 2 and every odd divisor up to its square root."""

import math

import common

WITNESSES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37)  # enough for every number below 2**64


def prime_factors(gpu, number):
    divisors = [2]
    for batch in common.batches(range(3, math.isqrt(number) + 1, 2), 2**24, "Dividing"):
        divisors += gpu.collect(batch, lambda d: d if number % d == 0 else None).tolist()

    factors, rest = [], number
    for divisor in divisors:
        while rest % divisor == 0:
            factors.append(divisor)
            rest //= divisor
    return factors if rest == 1 else [*factors, rest]


def is_prime(n):
    """The test of Miller and Rabin."""
    twos = ((n - 1) & (1 - n)).bit_length() - 1
    odd = (n - 1) >> twos
    return n in WITNESSES or all(
        pow(witness, odd, n) == 1 or any(pow(witness, odd << k, n) == n - 1 for k in range(twos))
        for witness in WITNESSES
    )


def main():
    args = common.parser(__doc__, 1000000007 * 1000000009, "the number", common.whole_number(2, 2**63 - 1)).parse_args()
    with common.open_device(args) as gpu:
        factors = common.timed_twice("parallelgpu", prime_factors, gpu, args.size)
    print(args.size, "=", " x ".join(map(str, factors)))
    common.check(math.prod(factors) == args.size and all(map(is_prime, factors)), "these are primes with that product")


if __name__ == "__main__":
    main()
