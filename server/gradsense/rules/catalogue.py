"""Every rule, by name. A rule's file is imported only when the rule is needed."""

from collections.abc import Iterator, Mapping
from importlib import import_module

from gradsense.rules.rule import Rule

# family -> rule -> the kind of evidence that it judges. Of two rules on one site, the earlier speaks.
_FAMILIES: dict[str, dict[str, str | None]] = {
    "cut": {"graph-cut": "Cut", "unrecorded-all-reduce": "UnrecordedAllReduce", "data-attribute": "DataUse"},
    "leaf": {
        "converted-parameter": "ConvertedParameter",
        "rebound-leaf": "ReboundLeaf",
        "non-leaf": "NonLeaf",
        "ineffective-requires-grad": "IneffectiveFlag",
        "unregistered-tensor": "UnregisteredTensor",
        "nothing-to-train": "NothingToTrain",
        "freeze-undone": "FreezeUndone",
    },
    "optimizer": {
        "unregistered-layers": "UnregisteredLayers",
        "layer-in-forward": "LayerInForward",
        "exhausted-parameters": "ExhaustedParameters",
        "unoptimized-parameters": "Unoptimized",
        "rebuilt-optimizer": "RebuiltOptimizer",
        "repeated-parameters": "RepeatedParameters",
        "aliased-copy": "AliasedCopy",
        "unused-parameter": "UnusedParameter",
    },
    "higher_order": {"missing-create-graph": "ConstantGradient", "not-in-graph": "NotInGraph"},
    "reuse": {"graph-reused": "GraphReused"},
    "loop": {
        "uncalled-method": "Uncalled",
        "discarded-result": "DiscardedResult",
        "bad-closure": "BadClosure",
        "missing-backward": "Timeline",
        "step-before-backward": "Timeline",
        "missing-step": "Timeline",
        "repeated-step": "Timeline",
        "gradients-wiped": "Timeline",
        "missing-zero-grad": "Timeline",
        "misplaced-clip": "Timeline",
        "gradient-leak": "Timeline",
        "stray-backward": "StrayBackward",
        "undetached-target": "UndetachedTarget",
        "forgotten-term": "ForgottenTerm",
        "self-comparison": "SelfComparison",
        "uneven-accumulation": "UnevenAccumulation",
        "autograd-error": "AutogradError",
    },
    "inplace": {"forbidden-write": "ForbiddenWrite", "saved-tensor-overwritten": "SavedOverwritten"},
    "retention": {"graph-retained": "GraphRetained", "evaluation-with-graph": "EvaluationWithGraph"},
    "function": {
        "forward-called": "ForwardCalled",
        "gradient-count": "GradientCount",
        "misplaced-gradient": "MisplacedGradient",
        "upstream-misused": "UpstreamMisused",
        "saved-tensors-misused": "SavedTensorsMisused",
        "hidden-input": "HiddenInput",
        "grad-off-in-function": "GradOffInBackward",
        "no-double-backward": "NoDoubleBackward",
        "rebuilt-module": "RebuiltModule",
        "backward-on-module": "BackwardOnModule",
        "wrong-gradient": "WrongGradient",
    },
    "mode": {
        "training-without-grad": "TrainingWithoutGrad",
        "ineffective-mode": "IneffectiveMode",
        "inference-tensor": "InferenceTensorSaved",
        "factory-under-no-grad": "FactoryUnderNoGrad",
    },
    "numeric": {"singular-gradient": "SingularGradient", "zero-gradient": "ZeroGradient"},
    "amp": {"scaler-order": "Timeline", "stale-autocast": "StaleAutocast"},
    "checkpoint": {
        "checkpoint-without-input": "BadCheckpoint",
        "checkpoint-late-binding": "BadCheckpoint",
        "checkpoint-differs": "BadCheckpoint",
    },
    "legacy": {"legacy-autograd": "LegacyUse"},
    "source": {"syntax-error": None, "unused-suppression": None},
}

FAMILY_OF: Mapping[str, str] = {name: family for family, names in _FAMILIES.items() for name in names}


class _Catalogue(Mapping[str, Rule]):
    def __getitem__(self, name: str) -> Rule:
        rule: Rule = import_module(f"gradsense.rules.{FAMILY_OF[name]}.{name.replace('-', '_')}").RULE
        return rule

    def __contains__(self, name: object) -> bool:
        return name in FAMILY_OF

    def __iter__(self) -> Iterator[str]:
        return iter(FAMILY_OF)

    def __len__(self) -> int:
        return len(FAMILY_OF)


RULES: Mapping[str, Rule] = _Catalogue()


def rules_for(kind: type) -> list[str]:
    """The names of the rules that judge this kind of fact."""
    return [name for rules in _FAMILIES.values() for name, judged in rules.items() if judged == kind.__name__]
