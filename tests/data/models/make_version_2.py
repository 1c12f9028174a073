"""Write the pre-release format-2 fixtures. Existing fixtures are never overwritten.

Each model file has an .npz file of the same name, with out-of-sample rows and their results.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import skembed
from skembed import BiNE, ComE, Graph, datasets

MODELS_DIRECTORY = Path(__file__).parent


def compute_results(model, inputs):
    """Return the embedding and the scores of the out-of-sample rows in `inputs`."""
    rows = inputs["new"]
    if "town" in inputs:
        table = pd.DataFrame({name: inputs[name] for name in ("town", "income")})
        rows = Graph(rows, attributes=table)
    compute_scores = model.predict if isinstance(model, BiNE) else model.predict_proba
    return {"vectors": model.transform(rows), "scores": compute_scores(rows)}


def write_fixture(name, model, **inputs):
    path = MODELS_DIRECTORY / f"{name}.skembed"
    if path.exists():
        return
    skembed.save(model, path)
    np.savez_compressed(path.with_suffix(".npz"), **compute_results(model, inputs), **inputs)


def main():
    rng = np.random.default_rng(0)
    unweighted, classes = datasets.make_communities(240, 4, mean_degree=10, random_state=0)
    upper = sparse.triu(unweighted).toarray() * np.ceil(rng.lognormal(1, 1, unweighted.shape))
    fitted_rows, new_rows = np.split((upper + upper.T)[:, :200], [200])
    write_fixture("come-v2", ComE(32, random_state=0).fit(fitted_rows), new=new_rows)

    columns = {"town": np.array(["Oslo", "Lima"])[classes % 2], "income": rng.normal(classes)}
    new_columns = {name: values[200:] for name, values in columns.items()}
    model = ComE(16, n_communities=4, covariance_type="diag", random_state=0)
    model.fit(Graph(fitted_rows, attributes=pd.DataFrame(columns)[:200]))
    # The two were written by different commits. The first has no `slopes` key.
    for name in ("come-v2-attributes", "come-v2-slopes"):
        write_fixture(name, model, new=new_rows, **new_columns)

    model = BiNE(16, random_state=0).fit(fitted_rows[:, :80])
    write_fixture("bine-v2", model, new=new_rows[:, :80])


if __name__ == "__main__":
    main()
