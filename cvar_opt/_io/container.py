"""Write a header and its arrays as one .npz file."""

import hashlib
import json
import zipfile
from typing import Any

import numpy as np

from cvar_opt._io.files import write_whole
from cvar_opt._model.losses.parts import Data
from cvar_opt.verify import canonical, digest


def write(path: Any, header: dict[str, Any], data: bool = True) -> None:
    """Write the file. Without `data`, each `Data` leaves only digests."""
    arrays: dict[str, Any] = {}

    def encode(value: Any, kept: bool = True) -> Any:
        if isinstance(value, Data):
            return encode(value.matrix, data or not value.matrix.size)
        if hasattr(value, "tocsr"):
            return {key: encode(each, kept) for key, each in sparse_parts(value).items()}
        if isinstance(value, np.generic):
            return value.item()
        name = digest(array := canonical(value))
        if kept:
            arrays[name] = array
        return {"sha256": name, "shape": array.shape}

    text = json.dumps(header, default=encode, allow_nan=False).encode()
    for name, content in (("header", text), ("checksum", hashlib.sha256(text).digest())):
        arrays[name] = np.frombuffer(content, dtype=np.uint8)

    write_whole(path, lambda file: _write_arrays(file, arrays))


def sparse_parts(matrix: Any) -> dict[str, Any]:
    """Return a sparse matrix by row, with each row's columns in order."""
    rows = matrix.tocsr().astype(np.float64)  # a copy, as the caller's must not be sorted
    rows.sum_duplicates()
    return {"values": rows.data, "columns": rows.indices, "starts": rows.indptr}


def _write_arrays(file: Any, arrays: dict[str, Any]) -> None:
    """Do as `np.savez`, but with the version of the headers fixed."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)
