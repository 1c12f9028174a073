"""Sphinx configuration. Build with: sphinx-build -W docs build/docs."""

from skembed import __version__ as release  # noqa: F401

project = "skembed"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
default_role = "py:obj"
myst_heading_anchors = 3
html_theme_options = {"page_width": "1150px"}

autodoc_typehints = "none"  # The docstrings document the types.
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator, _SetOutputMixin, _MetadataRequester, tuple",
}
numpydoc_show_class_members = False
# Require a summary, exactly the signature's parameters in order, and a Returns or Yields section.
numpydoc_validation_checks = {"GL06", "GL08", "SS01", "PR01", "PR02", "PR03", "RT01", "YD01"}


def skip_request_methods(app, object_type, name, member, skip, options):
    """Skip the set_*_request methods that scikit-learn generates. None keeps autodoc's default."""
    return True if name.endswith("_request") else None


def setup(app):
    """Register the event handlers. Sphinx calls this function by name."""
    app.connect("autodoc-skip-member", skip_request_methods)
