"""The explicit schema of model files: for each record type, a map from file key to field name.

The keys are part of the file format. Renaming a field changes only its entry's value.
"""

from skembed._io.models.schema import attributes, bine, come

FIELDS_BY_KEY: dict[type, dict[str, str]] = (
    attributes.FIELDS_BY_KEY | bine.FIELDS_BY_KEY | come.FIELDS_BY_KEY
)
