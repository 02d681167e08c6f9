"""Expressions that together reach every rule of the library. `expressions.NAMES` says what their variables hold."""

EXACT = {
    "operators": """
        n + i; n - x; n * single; n / 7; n // 4; n % -4; divmod(n, 3); n ** 3; n << k; n >> k; n & 6; n | 6; n ^ i
        -n; +x; ~octet; abs(n); not n; n == i; n != x; n < x; n <= i; n > single; octet >= n; n is None; n is not None
        operator.iadd(n, 1); operator.isub(n, x); operator.imul(n, 2); operator.itruediv(n, 2); operator.ifloordiv(x, 2)
        operator.imod(x, 0.2); operator.ipow(n, 2); operator.ilshift(n, 2); operator.irshift(n, 1); operator.iand(n, 5)
        operator.ior(n, 8); operator.ixor(n, 3); operator.abs(x); operator.inv(n); operator.truth(k)
        operator.index(octet); operator.contains(few, 3); operator.itemgetter(2, 0)(few); operator.attrgetter('real')(z)
        operator.attrgetter('x.imag')(Point(z)); operator.methodcaller('bit_length')(n); operator.call(abs, n)
        operator.countOf(few, 3); operator.indexOf(few, 3); octet + [1, 2]; (5, 3) == octet; np.int8(k) * [n]
    """,
    "builtins": """
        int(x * 9); float(n); bool(k); complex(n, x); complex(z); round(x * 10); round(x, 1); round(n, -1); pow(n, 2)
        pow(n, i, 11); min(n, x); max(n, i, 3); type(n + x) is float; isinstance(n, int | float); callable(abs)
        issubclass(type(n), int); hasattr(z, 'imag'); getattr(z, 'real'); n.bit_length(); n.bit_count(); x.is_integer()
        n.real; n.imag; x.real; x.imag; z.imag; z.conjugate(); x.conjugate(); n.conjugate(); n.__class__ is int
    """,
    "iterables": """
        list(range(n, 3, -2)); range(i, 20, 3)[k]; range(9)[k:i]; n in range(0, 20, 5); bool(range(k)); len(many)
        list(zip(few, many)); list(enumerate(many, 1)); list(reversed(many)); list(map(abs, few)); sum(few, 0.5)
        list(filter(None, many)); next(iter(many)); next((v for v in many if v > 8), None); any(v > 8 for v in many)
        list(zip(few, itertools.count(n), many)); list(zip((v for v in many), few))
        [(v, many.pop(), many and many.pop()) for v in reversed(many)]; None in range(i)
        [(v, few.clear()) for v in enumerate(reversed(few))]
        any(many); all(many); min(many); max(many, key=lambda v: v % 4); max([v for v in many if v > 8], default=-1)
    """,
    "tuples": """
        (n, x)[k % 2]; (n, x, k)[1:]; (n,) + (x,); (n, k) * 2; 2 * (n,); tuple(few); (n, k) == (5, 0); (n, k) != (5, 0)
        (n, k) < (5, 1); (n, k) <= (5, 0); (n, k) > (1, 2); (n, k) >= (7, 2); (0, 1, 2).index(k); (n, k, i).count(1)
        k in (0, n); k in {1, 2}; Pair(n, x); Pair(second=n, first=k).second; Pair(n, x)._replace(first=k)
        Pair._make(few[:2]); (*few, *(x, k)); max(*few); slice(k, None); (lambda **named: named['a'])(**{'a': n}, b=1)
    """,
    "long_tuples": """
        tuple(many) + (x,); tuple(many)[k:]; (n, k) * k; tuple(many) < (3, 5); tuple(vector); max(*vector)
        Pair(*row[:2]); max(n, *range(k), 0); [a - b for a, b in [(v * 2 for v in row[:2])]]; slice(k, n).stop
    """,
    "dicts": """
        {'a': n, 'b': x}['b']; {'a': n}.get('c', k); 'a' in {'a': n}; len({k: n, 1: x})
        [key for key in {'a': n, 'b': x}]
        list({'a': n, 'b': x}.items()); sum({'a': n, 'b': x}.values()); list({k: n}.keys()); {v % 4: v for v in many}
        dict(zip(few, many), z=1); {k: n} == {0: 5}; {**collections.Counter(few), k: x}; {n: 1, 5: 2}.pop(5)
        {1: 1}.setdefault(k, x); {(0,): 1, (n, (40,)): 2}.get(octet); {(k, (40,)): 2}.get((k, octet))
    """,
    "collections": """
        collections.Counter(text).most_common(2); collections.Counter(many)[3]; sorted({v % 3 for v in many})
        max({n, k})
        after(collections.defaultdict(list), lambda d: [d[v % 2].append(v) for v in many]); len(set(many) - {1, 2, 3})
        set(few) <= set(many); sorted(set(few) ^ {k}); collections.deque(many, 4); collections.deque(few).popleft()
    """,
    "objects": """
        Point(x); Point(x, n) == Point(x); Point(x) != Point(0.75); Point(x, n) < Point(x, 2); Point(x) >= Point(0.3)
        after(Point(x), lambda p: setattr(p, 'y', n)); dataclasses.replace(Point(x), y=n); functools.partial(pow, n)(2)
        Colour(k).name; Colour(k) is Colour.RED; Colour(k).value + 1; [each.value * n for each in Colour]; n > Level.LOW
        Mirrored(x); octet * Level.HIGH; many[Level.LOW]; Level(1 + 4 * (i % 2)) + n
        functools.reduce(operator.xor, many)
    """,
    "lists": """
        few[k]; many[-1]; many[k:-1]; few[::-1]; few + many; few * 2; k * few; [0] * i; few == many; few != [5, 3, 0]
        few < many; few <= many; many > few; many >= few; 3 in many; few.index(3); many.count(2); many.copy()
        after(few, lambda v: v.append(x)); after(many, lambda v: v.extend(v)); after(many, lambda v: v.insert(n, None))
        (few * 2).index(3, k, -1); many[k : 10**30]
        many.pop(); (many.pop(-2), many); after(few, lambda v: v.remove(3)); after(many, list.reverse)
    """,
    "changed_lists": """
        after(many, list.clear); operator.iadd(few, (x,)); operator.imul(few, k)
        after(many, lambda v: operator.delitem(v, k)); after(many, lambda v: operator.delitem(v, slice(k, None, 2)))
        after(many, lambda v: operator.setitem(v, slice(1, 1 + k), few))
        after(few, lambda v: operator.setitem(v, k, x))
        [(first, rest, last) for first, *rest, last in (few, many)]; [[a * b for a in range(k)] for b in many]
    """,
    "sorting": """
        sorted(few); sorted(many, reverse=True); sorted(many, key=lambda v: v % 3); sorted(zip(few, (x, 1.0, x)))
        bisect.bisect_left(sorted(few), 3); bisect.bisect_right(range(0, 30, 3), n, key=abs)
        after([1, 4, 6], lambda v: bisect.insort_left(v, n)); after([1, 4, 6], lambda v: bisect.insort_right(v, x))
    """,
    "heaps": """
        after(many, heapq.heapify); after(many, lambda v: heapq.heappush(v, n)); (heapq.heappop(many), many)
        (heapq.heapreplace(many, n), many); heapq.heappushpop(many, n); heapq.nsmallest(2, few); heapq.nlargest(k, few)
    """,
    "itertools": """
        list(itertools.chain(few, (x,))); list(itertools.chain.from_iterable((few, many))); list(itertools.repeat(x, k))
        list(itertools.accumulate(many, initial=n)); list(itertools.pairwise(many))
        list(itertools.product(few, range(k)))
        list(itertools.takewhile(lambda v: v < 9, itertools.count(i, 2))); list(itertools.starmap(max, zip(few, many)))
        list(itertools.islice(many, k, 7, 2)); list(itertools.combinations(many, 2))
        list(itertools.permutations(few, 2))
    """,
    "text": """
        text[k]; text[-k:]; text[::-2]; 'abc'[k]; len(text); list(text[:3]); ord(text[0]); chr(97 + i); text == 'ick'
        text[0] != ' '; text < 'b'; text <= TEXT; text > text[1:]; 'T' >= text; text[0] in 'aeiou'; 'ox' in text
        text + '!'; text[:2] * k; 2 * text[0]; '-'.join(text[:4]); list(reversed(text[:3])); list(zip('ab', text))
        str(n)[::-1]; bin(n).count('1'); hex(n)[-1]; oct(i)[2:]; f'{n:x}_{i}'[:3]; int(str(n) + '0')
        int(text[:0] + 'f', 16)
        f'{x:.2f} {single!r} {text!a}'; '%d %s' % (n, x); '{}:{}'.format(n, few); 'x = ' + str(x)
    """,
    "searches_in_text": """
        text.find('o'); text.find('ab', k, -1); text.rfind(' '); (text + 'q').index('q'); ('a' + text).rindex('a')
        text.count('ab'); text.count(''); text.startswith((' ', 'e')); text.endswith('b'); text.find('', 12)
        text.removeprefix(' '); text.removesuffix('d '); text.strip(); text.lstrip(' e'); text.rstrip()
        text.split(); text.split('o', 1); text.replace('ab', 'X')
    """,
    "characters": """
        [(ch.isalpha(), ch.isdigit(), ch.isspace()) for ch in text]; text[:3].isalnum(); text[2].isdecimal()
        text[3].isnumeric(); text.islower(); text[1:3].isupper(); text.isascii(); text.lower(); text.upper()
    """,
    "bytes": """
        octets[k]; octets[::2]; len(octets); octets == b'a bc,'; octets != b''; octets < b'c'; octets <= b'c'
        octets > b'c'
        octets >= b'c'; 44 in octets; octets + b'!'; octets * k; k * octets[:1]; b'-'.join((octets, b'x'))
        octets.find(b'd')
        octets.rfind(32); octets.index(b' '); octets.rindex(b' '); octets.count(b'ab'); octets.startswith(b'b')
        octets.endswith(b' '); octets.removeprefix(b'a'); octets.removesuffix(b','); int(b' -1234567 '[: i + 3])
    """,
    "more_bytes": """
        octets.strip(); octets.lstrip(b'a '); octets.rstrip(b', '); octets.split(b' '); octets.replace(b' ', b'')
        octets[:2].isalpha(); octets[-1:].isalnum(); octets[-1:].isdigit(); octets[:1].isspace(); octets.islower()
        octets[-3:].isupper(); octets.isascii(); octets.lower(); octets.upper()
    """,
    "math": """
        math.floor(x * 5); math.ceil(x * 5); math.trunc(x * 5); math.fabs(n); math.copysign(i, x); math.fmod(n, 0.7)
        math.sqrt(i); math.isnan(x); math.isinf(x); math.isfinite(x); math.isclose(x, 0.3); math.modf(x * 5)
        math.radians(n); math.degrees(x); math.prod(few); math.isqrt(n * n + i); math.gcd(n, 6); math.lcm(n, 6)
        math.factorial(i * 3); math.comb(60 + k, 25 + i); math.perm(i + 3, k); math.fsum([1e16, x, -1e16, 0.1, x / 3])
        math.remainder(n * 0.5, 1.0); math.frexp(x * 1e-310); math.ldexp(x, n * 52); math.nextafter(x, k)
        math.ulp(x * 1e-308 * k)
        cmath.isnan(z); cmath.isinf(z); cmath.isfinite(z); cmath.isclose(z, z + k * 1e-9)
    """,
    "numpy_scalars": """
        np.bool_(k); np.int8(n); np.int16(n); np.int32(x * 9); np.int64(n); np.uint16(i); np.uint32(octet); np.uint64(i)
        np.longlong(n) + 0 == n; np.ulonglong(i) == i; np.float16(x); np.float64(n); np.complex64(z); np.complex128(x)
        single.item(); single.astype('i4'); single.view(np.uint32); single.round(1); single.is_integer(); single.real
        single.imag; single.conj(); single.conjugate()
        (single.dtype, single.itemsize, single.shape, single.ndim, single.size)
        np.round(x, 1); np.around(n, -1); np.finfo(single.dtype).eps; np.iinfo(octet.dtype).max; np.dtype(type(x))
        np.result_type(single.dtype, 'i8'); np.issubdtype(octet.dtype, np.integer); np.can_cast(octet.dtype, 'i1')
        np.real(z); np.imag(z); np.clip(n, 0, 6); np.clip(octet, -1, 100); np.isclose(x, 0.3)
        [cls(i).bit_count() for cls in (np.int8, np.int16, np.int32, np.int64)]
        [cls(i).bit_count() for cls in (np.uint8, np.uint16, np.uint32, np.uint64)]
    """,
    "ufuncs": """
        np.add(n, x); np.subtract(octet, 50); np.multiply(single, n); np.divide(n, 3); np.floor_divide(n, k)
        np.remainder(x, 0.2); np.divmod(n, 4); np.fmod(n, 4); np.power(n, k); np.negative(octet); np.positive(x)
        np.conjugate(z); np.absolute(n); np.sign(x); np.square(n); np.reciprocal(x); np.gcd(n, 6); np.lcm(n, 4)
        np.bitwise_and(n, 6); np.bitwise_or(n, 6); np.bitwise_xor(n, 6); np.invert(n); np.left_shift(octet, k)
        np.right_shift(n, k); np.bitwise_count(n); np.logical_and(k, x); np.logical_or(k, 0); np.logical_xor(k, n)
        np.logical_not(k); np.equal(n, i); np.not_equal(n, x); np.less(n, x); np.less_equal(n, i); np.greater(x, 0)
        np.greater_equal(octet, n); np.minimum(n, x); np.maximum(n, i); np.fmin(x, np.nan); np.fmax(x, 0); np.isnan(x)
        np.isinf(x); np.isfinite(x); np.signbit(x); np.modf(x * 5); np.heaviside(k - 1, x); np.radians(n); np.deg2rad(x)
        np.degrees(x); np.rad2deg(x); np.floor(x); np.ceil(single); np.trunc(x); np.fabs(x); np.sqrt(x); np.rint(x * 2)
        np.copysign(1, x); np.frexp(single); np.ldexp(single, n * 7); np.nextafter(single, 0); np.spacing(x)
        np.reciprocal(n); np.maximum(z, 0.3); np.fmin(z, 0.3); np.less(z, 0.3 + 1j); np.rint(z)
    """,
    "array_operators": """
        vector + n; n + vector; vector - few; 1 - vector; matrix * vector; single * counts; vector / 2; 1 / vector
        counts // 2; 9 // (counts + 1); vector % 1; 7 % vector; counts[:3] ** 2; 2 ** counts[:3]; counts[:2] << 1
        1 << counts[:2]; counts[:2] >> 1; 99 >> counts[:2]; counts[:2] & 1; 1 & counts[:2]; counts[:2] | 1
        1 | counts[:2]
        counts[:2] ^ 1; 1 ^ counts[:2]; vector == 1; vector != x; vector < 2; vector <= 2; vector > 2; vector >= 2
        -row; +vector; abs(row[k:]); ~counts; np.sqrt(few); np.maximum(row, 0); divmod(vector, 0.5); 1.5 in row
    """,
    "array_updates": """
        operator.iadd(vector.copy(), x); operator.isub(row.copy(), row[::-1]); operator.imul(matrix.copy(), vector)
        operator.itruediv(vector.copy(), 2); operator.ifloordiv(counts.copy(), 2); operator.imod(vector.copy(), 2)
        operator.ipow(vector.copy(), 2); operator.imatmul(matrix.copy(), matrix); np.add(vector, 1, out=np.empty(3))
        [f(counts[:2].copy(), 1) for f in (operator.ilshift, operator.irshift)]
        [f(counts[:2].copy(), 1) for f in (operator.iand, operator.ior, operator.ixor)]
        after(np.empty(k), lambda a: a.fill(n)); after(matrix.copy(), lambda a: np.copyto(a, vector))
    """,
    "making_arrays": """
        np.zeros(i); np.ones((2, k), int); np.full(2, single); np.zeros_like(counts); np.ones_like(few); np.array(many)
        np.full_like(vector, n); np.empty_like(row).shape; np.array([[n, x], [k, 1]]); np.array([vector, few], 'f4')
        np.asarray(few); np.asanyarray(vector); np.copy(vector); vector.astype(np.int8); matrix.tolist(); np.arange(i)
        np.arange(x, 2, 0.5); np.linspace(x, 1, 4); np.eye(2, 3, k); np.identity(k); np.concatenate((vector, many))
        np.stack((vector, few), axis=1); np.roll(row, n); np.where(vector > 2, vector, n); np.where(counts)
    """,
    "more_arrays": """
        np.hstack((vector, n)); np.vstack((vector, few)); np.column_stack((matrix, vector)); np.append(many, x)
        np.expand_dims(vector, 1); np.diag(vector); np.diag(matrix); np.unravel_index(i, (3, 4)); np.unique(counts)
        np.bincount(counts); np.bincount(many[:3], vector, 4); np.nan_to_num(1 / counts); np.isin(few, many)
        np.nan_to_num(np.sqrt(x)); np.convolve(row, vector, 'same'); np.convolve(few, many); np.trapezoid(row, dx=0.5)
        np.percentile(row, 10 * i); np.quantile(counts, (0.25, 0.5)); (row / 3).round(1); np.round(few)
    """,
    "positions_and_differences": """
        np.diff(matrix, 2, 0); np.diff(counts, 0); np.roll(matrix, n, axis=0); np.gradient(row); np.gradient(counts, x)
        np.argwhere(matrix > 1); np.argwhere(k); after(matrix.copy(), lambda m: np.fill_diagonal(m[:2], x))
        list(np.ndindex(2, k)); list(np.ndenumerate(matrix)); np.nanmedian(np.sqrt(row)); np.nanmedian(vector / 0 * 0)
        np.nanargmin(np.sqrt(row)); np.nanargmax(np.sqrt(matrix), axis=0); np.nanargmax(counts)
    """,
    "many_combinations": """
        sum(a * b * c * d * i for a, b, c, d in itertools.product(range(16), repeat=4))
        max(order[0] * n + order[3] for order in itertools.permutations(range(7)))
    """,
    "chosen_elements": """
        row[row > 0]; row[counts]; matrix[[k, 0]]; matrix[:, [k, 0]]; matrix[matrix > 1]; matrix[[0, 2], k]
        matrix[np.ix_([k, 1], [2, 0])]; after(row.copy(), lambda a: operator.setitem(a, a < 0, 0))
        after(row.copy(), lambda a: operator.setitem(a, [k, 5, -1], vector))
        after(matrix.copy(), lambda a: operator.setitem(a, (slice(1, None), [k, 0]), (n, x)))
    """,
    "array_views": """
        row[k::3]; matrix[:, k]; matrix[..., None, 1]; matrix.T; np.transpose(matrix); matrix.transpose(1, 0)
        (row.shape, row.ndim, row.size, row.dtype, np.shape(few), np.ndim(matrix), np.size(matrix)); list(matrix.flat)
        np.flip(matrix, 1); row[1:].reshape(-1, 2); np.reshape(few, (3, 1)); matrix.T.ravel(); np.ravel(matrix)
        matrix.flatten(); np.flatnonzero(counts); np.nonzero(few)
        counts.nonzero(); row[:1].item(); bool(row[k : k + 1]); float(np.array(x)); int(np.array(x))
        (vector * z).real; (vector * z).imag; (vector * z).conj(); vector.conjugate()
    """,
    "reductions": """
        row.sum(); np.sum(counts); matrix.sum(axis=0); (row > 0).sum(); np.sum(matrix, 1, keepdims=True); vector.prod()
        np.prod(few); counts.any(); np.any(row > 4); counts.all(); np.all(matrix > 0, axis=1); np.count_nonzero(counts)
        matrix[None].max(axis=(0, 2), keepdims=True); row.min(); np.min(few); np.amin(matrix, axis=1); counts.max()
        np.max(row * x); np.amax(vector); np.ptp(row)
        row.argmin(); np.argmin(counts); counts.argmax(); np.argmax(matrix, axis=0); row.mean(); np.mean(counts)
        np.array([(j, n) for j in range(k + 1)]).sum(axis=0)[1]; np.clip(vector, 1, 2, out=np.empty(3))
    """,
    "more_reductions": """
        np.nansum(np.sqrt(row * 0 - vector[0])); np.nanmean(vector); np.nanmin(np.sqrt(row)); np.nanmax(np.sqrt(row))
        np.median(vector); np.median(counts[k:]); np.average(vector, weights=(1, 2, 1)); counts.cumsum(); np.diff(row)
        np.cumsum(matrix, axis=1); vector.cumprod(); np.cumprod(few); row.clip(-1, x); np.clip(vector, None, 2)
        np.allclose(vector, vector + k * 1e-4); np.array_equal(few, (5, 3, 0)); np.sort(row); np.sort(matrix, axis=0)
        after(vector.copy(), np.ndarray.sort); np.argsort(counts, kind='stable'); vector.argsort(kind='stable')
        np.searchsorted(np.sort(vector), row[k]); np.arange(9).searchsorted(few, 'right')
    """,
    "products": """
        vector @ vector; matrix @ vector; few @ matrix; matrix @ matrix.T; np.matmul(row, row); np.dot(counts, counts)
        vector.dot(matrix); np.inner(vector, few); np.vdot(vector, few); np.outer(vector, few); np.cross(vector, few)
        np.trace(matrix); matrix.trace(); np.linalg.norm(row); np.linalg.norm(matrix, axis=1); np.linalg.norm(few, 1)
        np.linalg.norm(row, np.inf); np.polyval(vector, x)
    """,
}

# Within 4 ulp.
APPROXIMATE = {
    "transcendental_math": """
        math.exp(x); math.exp2(x); math.expm1(x); math.log(i + 2); math.log(i + 2, 3); math.log2(i + 2)
        math.log10(i + 2)
        math.log1p(x); math.pow(i, x + 1); math.cbrt(n); math.hypot(x, n); math.dist(few, vector); math.sin(n)
        math.cos(n)
        math.tan(x); math.asin(x); math.acos(x); math.atan(n); math.atan2(x, n); math.sinh(x); math.cosh(x)
        math.tanh(x)
        math.asinh(n); math.acosh(i + 1); math.atanh(x); math.erf(x); math.erfc(x); math.gamma(x); math.lgamma(i + 4.5)
    """,
    "transcendental_ufuncs": """
        np.exp(single); np.exp2(x); np.expm1(x); np.log(x); np.log2(i); np.log10(i); np.log1p(x); np.cbrt(n)
        np.hypot(x, n)
        np.sin(vector); np.cos(n); np.tan(x); np.asin(x); np.acos(x); np.atan(n); np.atan2(x, n); np.sinh(x); np.cosh(x)
        np.tanh(single); np.asinh(n); np.acosh(i + 1); np.atanh(x); np.logaddexp(x, i); np.float_power(i, x)
        np.angle(z); np.logaddexp2(x, i + 1)
    """,
    "cmath": """
        z * z; z / (z + n); z ** 2; z ** -3; z ** x; abs(z); cmath.sqrt(z); cmath.exp(z); cmath.log(z); cmath.log(z, 2)
        cmath.log10(z); cmath.sin(z); cmath.cos(z); cmath.tan(z); cmath.sinh(z); cmath.cosh(z); cmath.tanh(z)
    """,
    "inverse_cmath": """
        cmath.asin(z); cmath.acos(z); cmath.atan(z); cmath.asinh(z); cmath.acosh(z); cmath.atanh(z); cmath.phase(z)
        cmath.polar(z); cmath.rect(x, n); np.log2(z); np.sqrt(np.complex64(z))
    """,
}

# Sums that regroup, in which rounding errors add up.
REGROUPED = {
    "statistics_and_solving": """
        row.var(); np.var(counts, ddof=1); row.std(); np.std(matrix, axis=0); np.interp(x, (-0.5, 0, 0.7), few)
        np.linalg.det(matrix); np.linalg.solve(matrix, vector + 9); np.linalg.inv(matrix[:2, :2] + 3)
        np.nanvar(np.sqrt(row)); np.nanstd(np.sqrt(vector - 3), ddof=1); np.cov(row[:11], counts, ddof=0)
        np.corrcoef(vector, vector**2)
    """,
    "totals_that_start_as_zero": """
        np.linalg.det(sum(matrix for _ in many)); np.trace(sum(matrix for _ in many))
        np.reshape(sum(matrix for _ in many), 9); np.stack((vector, sum(vector for _ in many)))
        np.argsort(sum(vector for _ in many)); np.linalg.norm(sum(vector for _ in many), ord=1)
        np.cross(vector + 1, sum(vector for _ in many)); np.where(k, sum(vector for _ in many), 0)
    """,
}
