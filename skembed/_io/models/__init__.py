"""Saving and loading of fitted estimators. docs/model-files.md specifies the file format."""

import copy
import os
import re
import zipfile
from pathlib import Path
from typing import Any, BinaryIO, get_type_hints

from sklearn.utils.validation import check_is_fitted

from skembed._bine import BiNE
from skembed._come import ComE
from skembed._io.atomic import Writer, write_atomically
from skembed._io.models import version_1, version_2
from skembed._io.models.archive import read_json, write_archive
from skembed._io.models.codec import Decoder, Encoder
from skembed._io.models.consistency import check_consistency
from skembed._version import __version__

FORMAT_NAME = "skembed model"
FORMAT_VERSION = 3
MANIFEST_NAME = "model.json"

_ZIP_SIGNATURE = b"PK\3\4"
_ESTIMATOR_CLASSES: dict[str, type[ComE | BiNE]] = {"ComE": ComE, "BiNE": BiNE}
_FITTED_ATTRIBUTE_PATTERN = re.compile(r"[a-z]\w*_")
_NOT_A_MODEL_MESSAGE = "it is not a skembed model. Expected a file written by skembed.save."


class _UnsupportedFormatError(Exception):
    """The file may be intact, but this version of skembed cannot read its format."""


def save(estimator: ComE | BiNE, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, with its parameters and ids, to one file without pickle.

    Parameters
    ----------
    estimator : ComE or BiNE
        The fitted estimator.
    path : str or path-like
        The destination. No suffix is added. An existing file is replaced atomically.

    Raises
    ------
    ValueError
        If the estimator is not fitted, or has an id that is not a string, an integer or a tuple
        of them. Nothing is written in that case.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skembed import ComE, datasets
    >>> model = ComE(8, random_state=0).fit(datasets.make_communities(200, 2, random_state=0)[0])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save(model, pathlib.Path(directory, "model.skembed"))
    ...     load(pathlib.Path(directory, "model.skembed"))
    ComE(n_components=8, random_state=0)
    """
    writer = make_model_writer(estimator)
    write_atomically({Path(path).expanduser(): writer})


def make_model_writer(estimator: ComE | BiNE) -> Writer:
    """Validate and encode an estimator, and return a function that writes it to a binary stream."""
    if type(estimator) not in _ESTIMATOR_CLASSES.values():
        raise TypeError(
            f"estimator, the first argument of save, must be a ComE or a BiNE, got "
            f"{type(estimator).__name__}."
        )
    estimator = copy.copy(estimator)  # Another thread may refit the original.
    check_is_fitted(estimator)
    check_consistency(estimator)  # Never write a file that `load` would reject.

    attribute_names = sorted(filter(_FITTED_ATTRIBUTE_PATTERN.fullmatch, vars(estimator)))
    attributes = {name: getattr(estimator, name) for name in attribute_names}
    encoder = Encoder()
    manifest = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "estimator": type(estimator).__name__,
        "output": getattr(estimator, "_sklearn_output_config", {}).get("transform"),
        "parameters": encoder.encode_mapping(estimator.get_params(), "parameters/"),
        "attributes": encoder.encode_mapping(attributes, ""),
        "model": encoder.encode_record(estimator._model, "model/"),
    }
    return lambda stream: write_archive(stream, {MANIFEST_NAME: manifest, **encoder.members})


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` wrote.

    On the same machine, its results are bitwise identical to those of the saved estimator.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    ComE or BiNE
        The fitted estimator.

    Raises
    ------
    ValueError
        If the file is truncated, is corrupted, is not a model file, or has a newer format version.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skembed import BiNE, Graph
    >>> model = BiNE(4).fit(Graph.from_edges([("a", 7), ("b", 8)], bipartite=True))
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save(model, pathlib.Path(directory, "model"))
    ...     load(pathlib.Path(directory, "model")).row_ids_.tolist()
    ['a', 'b']
    """
    with Path(path).expanduser().open("rb") as stream:
        try:
            return _read_estimator(stream)
        except MemoryError:
            raise
        except _UnsupportedFormatError as error:
            raise ValueError(f"Cannot load {path}: {error}") from None
        except Exception as error:  # zipfile, json and numpy raise many types for invalid bytes.
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            cause = cause.removesuffix(".") or repr(error)
            raise ValueError(
                f"Cannot load {path}: the file is truncated or corrupted ({cause})."
            ) from error


def _read_estimator(stream: BinaryIO) -> ComE | BiNE:
    """Check the format of a seekable `stream` at offset 0, and decode its estimator."""
    # A file that is shorter than the signature may be a truncated archive too.
    has_zip_signature = _ZIP_SIGNATURE.startswith(stream.read(len(_ZIP_SIGNATURE)))
    if not zipfile.is_zipfile(stream):
        if has_zip_signature:
            raise EOFError("the central directory of the ZIP archive is missing")
        raise _UnsupportedFormatError(_NOT_A_MODEL_MESSAGE)

    with zipfile.ZipFile(stream) as archive:
        if MANIFEST_NAME not in archive.namelist():
            raise _UnsupportedFormatError(_NOT_A_MODEL_MESSAGE)
        manifest = read_json(archive, MANIFEST_NAME)
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT_NAME:
            raise _UnsupportedFormatError(_NOT_A_MODEL_MESSAGE)
        if manifest["version"] > FORMAT_VERSION:
            raise _UnsupportedFormatError(
                f"it has format version {manifest['version']}, and skembed {__version__} reads "
                f"versions up to {FORMAT_VERSION}. Upgrade skembed."
            )
        return _decode_estimator(manifest, Decoder(archive))


def _decode_estimator(manifest: dict[str, Any], decoder: Decoder) -> ComE | BiNE:
    """Build the estimator that `manifest` describes, and check its consistency."""
    version, class_name = manifest["version"], manifest["estimator"]
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(f"expected a format version from 1 to {FORMAT_VERSION}, got {version!r}")
    if class_name not in _ESTIMATOR_CLASSES:
        raise ValueError(f"expected an estimator in {list(_ESTIMATOR_CLASSES)}, got {class_name!r}")

    estimator_class = _ESTIMATOR_CLASSES[class_name]
    parameters = {name: decoder.decode(value) for name, value in manifest["parameters"].items()}
    estimator = estimator_class(**parameters)
    attributes = manifest["state" if version == 1 else "attributes"]
    for name in filter(_FITTED_ATTRIBUTE_PATTERN.fullmatch, attributes):
        setattr(estimator, name, decoder.decode(attributes[name]))
    if version == 1:
        version_1.migrate_estimator(estimator, decoder.decode(attributes["_model"]))
    elif version == 2:
        version_2.migrate_estimator(estimator, decoder.decode({"fields": manifest["model"]}))
    else:
        record_type = get_type_hints(estimator_class)["_model"]
        estimator._model = decoder.decode({"fields": manifest["model"]}, record_type)
    check_consistency(estimator)
    estimator._freeze_arrays()
    return estimator.set_output(transform=manifest["output"])
