"""The file keys of a fitted attribute encoder, and the record field that each one stores."""

from skembed._attributes.encoding import AttributeEncoder

FIELDS_BY_KEY: dict[type, dict[str, str]] = {
    AttributeEncoder: {
        "column_names": "column_names",
        "categories": "categories",
        "term_mask": "term_mask",
        "term_norm": "term_norm",
        "offsets": "offsets",
        "scales": "scales",
        "components": "components",
        "projected_mean": "projected_mean",
    },
}
