"""A command's output in bounded memory."""

KEPT_BYTES = 2**20


class OutputBuffer:
    def __init__(self, kept: int = KEPT_BYTES) -> None:
        self.total = 0
        self._half = kept // 2
        self._head, self._tail = bytearray(), bytearray()

    def add(self, data: bytes) -> None:
        self.total += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._half]

    def value(self) -> bytes:
        omitted = self.total - len(self._head) - len(self._tail)
        gap = f"\n[... {omitted:,} bytes omitted ...]\n".encode() if omitted else b""
        return bytes(self._head + gap + self._tail)


class Scanner:
    """Splits a stream, however it is chunked, at lines that end in `TOKEN...`."""

    def __init__(self) -> None:
        self._pending = b""

    def feed(self, data: bytes) -> None:
        self._pending += data

    def take(self, token: bytes) -> tuple[bytes, bytes | None]:
        """What surely comes before the token and, once it is whole, the rest of its line."""
        before, found, after = self._pending.partition(token)
        if not found:
            doubt = next(n for n in range(len(token) - 1, -1, -1) if before.endswith(token[:n]))
            sure, self._pending = before[: len(before) - doubt], before[len(before) - doubt :]
            return sure, None
        line, whole, rest = after.partition(b"\n")
        self._pending = rest if whole else found + after
        return before, line if whole else None
