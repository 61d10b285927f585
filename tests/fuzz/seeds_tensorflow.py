"""The files that TensorFlow wrote for the tests, in the forms that the fuzzer takes."""

import io
import shutil
from pathlib import Path

DATA = Path(__file__).resolve().parents[1] / "data" / "tensorflow"


def varint(stream):
    byte = stream.read(1)[0]
    return byte if byte < 128 else byte - 128 + (varint(stream) << 7)


def keys_and_values(block):
    stream, key = io.BytesIO(block), b""
    while stream.tell() < len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1):
        shared, rest, length = (varint(stream) for _ in range(3))
        key = key[:shared] + stream.read(rest)
        yield from (key, stream.read(length))


def write_seeds(folder):
    for model in DATA.glob("*.tflite"):
        shutil.copy(model, folder)
    for index in DATA.rglob("*.index"):
        table = bytearray(index.read_bytes())
        footer = io.BytesIO(table[-48:])
        second, _, third, size = (varint(footer) for _ in range(4))
        for end in (second, third, third + size + 5):
            table[end - 4 : end] = b"=CRC"
        (folder / f"{index.parent.name}.index").write_bytes(table)
        if table[second - 5] == 0:
            data = b"".join(path.read_bytes() for path in sorted(index.parent.glob("*.data-*")))
            parts = [data, *keys_and_values(bytes(table[: second - 5]))]
            (folder / f"{index.parent.name}.entries").write_bytes(b"\n=NEXT=".join(parts))
