"""The container of a model file: a JSON header and named arrays in one `.npz`, with no pickle."""

from __future__ import annotations

import json
import math
import os
import stat
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.lib import format as npy

if TYPE_CHECKING:
    from numpy.typing import NDArray

File: TypeAlias = "str | os.PathLike[str] | IO[bytes]"
Header: TypeAlias = dict[str, Any]
Arrays: TypeAlias = "dict[str, NDArray[Any]]"

FORMAT = "fastlogit"
VERSION = 1

# The most that each compression method can expand, which bounds what a member may claim to hold.
_EXPANSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
_PIECE = 1 << 18


class NewerFile(ValueError):
    """The file is sound, but has something that this release does not know."""


def write(file: File, header: Header, arrays: Arrays) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION, **header})
    members = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    with (
        _replacing(file) if isinstance(file, str | os.PathLike) else nullcontext(file) as stream,
        zipfile.ZipFile(stream, "w") as archive,
    ):
        for name, array in members.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


@contextmanager
def reading(file: File) -> Iterator[tuple[Header, Arrays]]:
    """Gives a file's contents. Whatever fails in reading or using them becomes one ValueError."""
    if not isinstance(file, str | os.PathLike) and not hasattr(file, "seek"):
        raise TypeError(f"Expected a path or a seekable binary stream, not {type(file).__name__}")
    name = repr(str(file)) if isinstance(file, str | os.PathLike) else "The file"
    with open(file, "rb") if isinstance(file, str | os.PathLike) else nullcontext(file) as stream:
        size = stream.seek(0, os.SEEK_END)
        try:
            yield _read(stream, size)
        except MemoryError:
            raise
        except NewerFile as error:
            raise ValueError(
                f"{name} was saved by a newer release of fastlogit ({error}). Upgrade to load it."
            ) from None
        except Exception as error:  # Damage surfaces from zipfile and NumPy as a dozen types.
            cause = (
                f"it lacks {error}" if isinstance(error, KeyError) else str(error) or repr(error)
            )
            raise ValueError(
                f"{name} is not a fastlogit model, or is truncated or corrupt: {cause}"
            ) from error


def _read(stream: IO[bytes], size: int) -> tuple[Header, Arrays]:
    with zipfile.ZipFile(stream) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        if sum(member.compress_size for member in members.values()) > size:
            raise ValueError(f"its members claim more than its {size} bytes")
        header = json.loads(_read_array(archive, members.pop("header")).tobytes())
        if header["format"] != FORMAT:
            raise ValueError(f"its format is {header['format']!r}")
        if header["version"] > VERSION:
            raise NewerFile(f"format version {header['version']}; this one reads up to {VERSION}")
        if header["version"] < 1:
            raise ValueError(f"its format version is {header['version']}")
        return header, {name: _read_array(archive, member) for name, member in members.items()}


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    """NumPy allocates whatever shape a member states, so check that against its bytes first."""
    if member.file_size > member.compress_size * _EXPANSION.get(member.compress_type, 0):
        raise ValueError(f"{member.filename} cannot hold the {member.file_size} bytes it claims")
    with archive.open(member) as stream:
        old = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(stream)
        if dtype.hasobject:
            raise ValueError(f"{member.filename} holds a pickle")
        stored = member.file_size - stream.tell()
        if math.prod(shape) * max(dtype.itemsize, 1) != stored:
            raise ValueError(f"{member.filename} states the shape {shape}, but has {stored} bytes")
        content = np.empty(stored, np.uint8)
        # In pieces, so that a large model is never in memory twice.
        for start in range(0, stored, _PIECE):
            content[start : start + _PIECE].data[:] = stream.read(_PIECE)
        return content.view(dtype).reshape(shape, order="F" if fortran else "C")


@contextmanager
def _replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A stream whose contents take the place of `path` once they are all safely on disk."""
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError(f"Cannot save to {str(path)!r}, which is not a regular file")
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".fastlogit-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as stream:
            with suppress(FileNotFoundError):
                os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno is not None:
            error.filename = os.fspath(path)
        raise
    # This makes the rename durable. Windows and some network file systems have no such thing.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
