"""The file keys of a fitted BiNE, which are the names of its records' fields."""

from skembed._bine.attributes import AttributeRegression
from skembed._bine.history import History
from skembed._bine.kernel_regression import KernelRegression
from skembed._bine.link_loss import LinkLoss
from skembed._bine.model import BiNEModel
from skembed._bine.popularity import TrendModel
from skembed._bine.score_terms import LinearRanker, RepeatModel
from skembed._bine.walk_loss import WalkLoss
from skembed._bine.weights import WeightScale
from skembed._embedding.alias import AliasTable
from skembed._graph.csr import CsrArrays

_KEYS: dict[type, str] = {
    BiNEModel: (
        "history has_shared_nodes weight_scale link_loss walk_loss tables attribute_regressions "
        "low_degree_boost trend ranker projections column_staleness"
    ),
    History: "n_columns indptr indices weights confidences times counts",
    WeightScale: (
        "min_positive_rating weight_unit weight_exponent typical_weight duplicates mean_confidence "
        "zero_is_dislike"
    ),
    LinkLoss: (
        "negative_sample_pools noise_scales noise_exponents penalty_scales penalty_exponents "
        "negative_weight logit_bias edges_per_batch batch_count_range max_batch_weight "
        "gradient_limit inverse_hessians initial_norms fold_in_learning_rates fold_in_seeds"
    ),
    WalkLoss: (
        "transitions context_tables signatures signature_seed window stop_probability "
        "fold_in_learning_rates"
    ),
    AttributeRegression: "encoder coefficients intercepts residual_model predictions",
    KernelRegression: "prototypes weights targets bandwidth",
    TrendModel: "half_lives coefficients latest_time decayed_counts ages",
    LinearRanker: "term_weights column_terms tables repeats",
    RepeatModel: "weights latest_time time_unit",
    AliasTable: "indptr indices acceptance_probability alias",
    CsrArrays: "indptr indices data",
}
FIELDS_BY_KEY: dict[type, dict[str, str]] = {
    record_type: {key: key for key in keys.split()} for record_type, keys in _KEYS.items()
}
