"""What scikit-learn's tools ask of an estimator. It is imported only when they ask."""

from collections.abc import Mapping
from typing import Any, TypeAlias

# Whether a method wants `sample_weight`, or the name under which it does. None is an error.
Request: TypeAlias = bool | str | None

_WEIGHTED_METHODS = ("fit", "partial_fit", "score")


def tags() -> Any:
    from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

    return Tags(
        estimator_type="classifier",
        target_tags=TargetTags(required=True),
        classifier_tags=ClassifierTags(),
        input_tags=InputTags(sparse=True, string=True, allow_nan=True),
    )


def metadata_routing(owner: str, requests: Mapping[str, Request]) -> Any:
    """Every method takes the weights that it is offered, unless `requests` says otherwise."""
    from sklearn.utils.metadata_routing import MetadataRequest

    routing = MetadataRequest(owner=owner)
    for method in _WEIGHTED_METHODS:
        alias = requests.get(method, True)
        getattr(routing, method).add_request(param="sample_weight", alias=alias)
    routing.partial_fit.add_request(param="classes", alias=True)
    return routing
