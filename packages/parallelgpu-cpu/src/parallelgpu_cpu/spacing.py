"""Moves a vector to or from elements that are a few apart, as a channel of an image is, with shuffles.

An address is that of the lowest element. Nothing past the highest one is touched.
"""

from .assembly import Function, Reg, indices, numbers, ramp


def in_order(code: Function, part: Reg, step: int) -> Reg:
    """Turns the order of lanes into that of memory, or back."""
    return part if step > 0 else code.shuffle(part, ramp("i32", part.lanes - 1, part.lanes, -1))


def _windows(lanes: int, step: int) -> list[tuple[int, list[int]]]:
    """The start of each vector in memory, and for each lane where its element is in that vector, or -1."""
    places = [abs(step) * (lane if step > 0 else lanes - 1 - lane) for lane in range(lanes)]
    windows = []
    for number in sorted({place // lanes for place in places}):
        start = min(number * lanes, max(places) + 1 - lanes)
        windows.append((start, [place - start if place // lanes == number else -1 for place in places]))
    return windows


def load_spaced(code: Function, element: str, lanes: int, step: int, address: Reg) -> Reg:
    if abs(step) == 1:
        return in_order(code, code.load(element, lanes, address), step)
    (_, order), *others = _windows(lanes, step)
    result = code.load(element, lanes, address)
    for start, places in others:
        order = [lanes + place if place >= 0 else kept for place, kept in zip(places, order, strict=True)]
        result = code.shuffle(result, indices(order), code.load(element, lanes, code.address(element, address, start)))
        order = [lane if place >= 0 else -1 for lane, place in enumerate(order)]
    return result


def store_spaced(code: Function, address: Reg, part: Reg, step: int, active: Reg | None) -> None:
    """`active` is None for every lane."""
    if abs(step) == 1 and not active:
        code.store(address, in_order(code, part, step))
        return
    for start, places in _windows(part.lanes, step):
        sources = [places.index(place) if place in places else -1 for place in range(part.lanes)]
        if active:
            picks = indices([source if source >= 0 else part.lanes for source in sources])
            mask = code.shuffle(active, picks, Reg("i1", part.lanes, "zeroinitializer"))
        else:
            mask = numbers("i1", [int(source >= 0) for source in sources])
        spread, at = code.shuffle(part, indices(sources)), code.address(part.element, address, start)
        code.do(f"call void @llvm.masked.store({spread}, {at}, {mask})")
