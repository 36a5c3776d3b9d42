"""Writes tests/data/pictures/kinds: small synthetic files, and what Pillow makes of each.

The files are checked in, so that the tests need no Pillow.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "data" / "pictures" / "kinds"
WIDTH, HEIGHT = 11, 9
RANDOM = np.random.default_rng(0)
RGBA = Image.fromarray(RANDOM.integers(0, 256, (HEIGHT, WIDTH, 4), dtype=np.uint8))
RGB = RGBA.convert("RGB")
GREY = RGB.convert("L")
Files = Iterator[tuple[str, bytes]]


def saved(picture: Any, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def turned(orientation: int) -> Any:
    exif = Image.Exif()
    exif[0x112] = orientation
    return exif


def jpeg_files() -> Files:
    noise = Image.fromarray(RANDOM.integers(0, 256, (14, 15, 3), dtype=np.uint8))
    wide = noise.resize((53, 51))
    for name in ("4:4:4", "4:2:2", "4:2:0"):
        yield f"{name.replace(':', '')}.jpg", saved(wide, "JPEG", subsampling=name, quality=40)
    yield "restarts.jpg", saved(wide, "JPEG", restart_marker_blocks=3, quality=40)
    yield "rgb.jpg", saved(RGB, "JPEG", keep_rgb=True)
    yield "two-pictures.jpg", saved(RGB, "MPO", save_all=True, append_images=[GREY])
    whole = saved(RGB, "JPEG")
    yield "stray-bytes.jpg", whole.replace(b"\xff\xda", b"\0\0\0\xff\xda")


def png_files() -> Files:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    deep = RANDOM.integers(0, 65536, (HEIGHT, WIDTH, 3)).astype(">u2")
    passes = ("0088", "0488", "4084", "0244", "2042", "0122", "1021")
    rows = [row for y, x, dy, dx in (map(int, p) for p in passes) for row in deep[y::dy, x::dx]]
    header = b"IHDR" + struct.pack(">II5B", WIDTH, HEIGHT, 16, 2, 0, 0, 1)
    pixels = b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    yield "interlaced16.png", b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, pixels, b"IEND")))
    for mode in ("1", "LA"):
        yield f"{mode}.png", saved(RGBA.convert(mode), "PNG")
    for orientation in range(2, 9):
        yield f"turned{orientation}.png", saved(GREY, "PNG", exif=turned(orientation))


def bmp_files() -> Files:
    def bmp(header: bytes, table: bytes, pixels: bytes) -> bytes:
        start = 14 + len(header) + len(table)
        return b"BM" + struct.pack("<III", start + len(pixels), 0, start) + header + table + pixels

    def info(height: int, bits: int, compression: int, colours: int = 0) -> bytes:
        return struct.pack("<IiiHH6I", 40, 6, height, 1, bits, compression, 0, 0, 0, colours, 0)

    noise = RANDOM.bytes(64)
    yield "555-top-down.bmp", bmp(info(-2, 16, 0), b"", noise[:24])
    yield "565.bmp", bmp(info(2, 16, 3), struct.pack("<III", 0xF800, 0x7E0, 0x1F), noise[:24])
    yield "os2.bmp", bmp(struct.pack("<I4H", 12, 6, 2, 1, 4), noise[:48], noise[48:56])
    runs8 = bytes([3, 1, 0, 3, 4, 5, 6, 0, 0, 0, 0, 2, 2, 0, 4, 7, 0, 1])
    yield "runs8.bmp", bmp(info(2, 8, 1, 16), noise, runs8)
    runs4 = bytes([2, 0x12, 0, 4, 0x34, 0x56, 0, 0, 6, 0x78, 0, 1])
    yield "runs4.bmp", bmp(info(2, 4, 2, 16), noise, runs4)
    yield "1.bmp", saved(RGB.convert("1"), "BMP")
    yield "P.bmp", saved(RGB.quantize(20), "BMP")
    yield "RGBA.bmp", saved(RGBA, "BMP")


def tiled_tiff(samples: Any) -> bytes:
    """Of grey pixels, H,W,C. Its one tile reaches beyond the picture, and follows the tags."""
    tile: bytes = np.pad(samples, ((0, 16 - HEIGHT), (0, 16 - WIDTH), (0, 0))).tobytes()
    tags = {256: WIDTH, 257: HEIGHT, 258: 8 * samples.itemsize, 262: 1, 277: samples.shape[2]}
    tags |= {322: 16, 323: 16, 324: 256, 325: len(tile)}
    if samples.shape[2] == 2:
        tags[338] = 2
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return (b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries).ljust(256, b"\0") + tile


def tiff_files() -> Files:
    for mode in ("1", "LA", "RGBA", "CMYK"):
        yield f"{mode}.tif", saved(RGBA.convert(mode), "TIFF", compression="packbits")
    yield "P.tif", saved(RGB.quantize(20), "TIFF", compression="tiff_adobe_deflate")
    yield "fax.tif", saved(RGB.convert("1"), "TIFF", compression="group4")
    yield "jpeg.tif", saved(RGB.convert("YCbCr"), "TIFF", compression="jpeg")
    yield "big.tif", saved(RGB, "TIFF", big_tiff=True)
    yield "orientation6.tif", saved(RGB, "TIFF", exif=turned(6), compression="tiff_lzw")
    deep = (np.asarray(GREY, dtype=np.uint16) * 257).astype(">u2")
    yield "grey16-big-endian.tif", saved(Image.fromarray(deep), "TIFF")
    yield "grey16-tiled.tif", tiled_tiff(deep.astype("<u2")[..., None])
    yield "LA-tiled.tif", tiled_tiff(np.asarray(RGBA.convert("LA")))


def other_files() -> Files:
    tall = RGB.resize((17, 21))  # Pillow interlaces no GIF below 16 pixels.
    yield "interlaced-gif.jpg", saved(tall.quantize(16), "GIF", transparency=3, comment="a")
    frames = {"save_all": True, "append_images": [GREY.convert("RGB")]}
    yield "animated-gif.jpg", saved(RGB, "GIF", **frames)
    yield "animated.webp", saved(RGB, "WEBP", lossless=True, **frames)
    yield "alpha.webp", saved(RGBA, "WEBP")
    yield "turned6.webp", saved(GREY, "WEBP", lossless=True, exif=turned(6))
    yield "bits.pgm", saved(RGB.convert("1"), "PPM")
    yield "text-bits.pgm", b"P1\n3 2\n010\n1 1 0\n"
    yield "text.ppm", b"P3 # two pixels\n2 1\n15\n0 7 15\n1 2 3\n"
    yield "10-bits.ppm", b"P6 2 1 1023\n" + struct.pack(">6H", 0, 1023, 512, 100, 7, 900)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for files in (jpeg_files, png_files, bmp_files, tiff_files, other_files):
        for name, contents in files():
            (FOLDER / name).write_bytes(contents)
            # Pillow would clip 16-bit grey to white.
            picture = GREY if name.startswith("grey16") else Image.open(FOLDER / name)
            ImageOps.exif_transpose(picture).convert("RGB").save(FOLDER / f"{name}.expected", "PPM")


if __name__ == "__main__":
    main()
