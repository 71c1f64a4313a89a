"""The summaries that describe a run: its hyperparameters, and the layout of its charts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata
from tensorboard.plugins.hparams import api_pb2 as api, metadata, plugin_data_pb2 as data

from autobit.utils.tensorboard.arrays import make_np


def plugin(name: str, content: Any = None) -> Any:
    """The metadata that hands a summary to one of TensorBoard's tabs."""
    serialized = b"" if content is None else content.SerializeToString()
    return SummaryMetadata(plugin_data={"plugin_name": name, "content": serialized})


def _typed(name: str, value: Any) -> tuple[int, dict[str, Any]]:
    if isinstance(value, str):
        return api.DATA_TYPE_STRING, {"string_value": value}
    if not (isinstance(value, int | float) or hasattr(value, "item")) or make_np(value).size != 1:
        raise ValueError(f"hparams: {name} is {value!r}; pass one number, a bool or a string")
    if isinstance(value := make_np(value).item(), bool):
        return api.DATA_TYPE_BOOL, {"bool_value": value}
    return api.DATA_TYPE_FLOAT64, {"number_value": value}


def _summary(tag: str, **part: Any) -> Any:
    content = data.HParamsPluginData(version=metadata.PLUGIN_DATA_VERSION, **part)
    return Summary(value=[{"tag": tag, "metadata": plugin(metadata.PLUGIN_NAME, content)}])


def hparams(
    hparam_dict: Mapping[str, Any] | None = None,
    metric_dict: Mapping[str, Any] | None = None,
    hparam_domain_discrete: Mapping[str, Sequence[Any]] | None = None,
) -> tuple[Any, Any, Any]:
    """The summaries of the experiment, of a session's start and of its end. None is left out."""
    if not (isinstance(hparam_dict, Mapping) and isinstance(metric_dict, Mapping)):
        raise TypeError("hparams: pass a dict as hparam_dict, and one as metric_dict")
    domains = hparam_domain_discrete or {}
    for name, choices in domains.items():
        kinds = {_typed(name, x)[0] for x in (*choices, hparam_dict.get(name, ""))}
        if name not in hparam_dict or len(kinds) > 1:
            raise TypeError(
                f"hparams: the domain of {name} is {choices!r}; list values of the type that it "
                "has in hparam_dict"
            )
    experiment, start = api.Experiment(), data.SessionStartInfo()
    for name, value in hparam_dict.items():
        if value is not None:
            kind, fields = _typed(name, value)
            start.hparams[name].MergeFrom(type(start.hparams[name])(**fields))
            info = experiment.hparam_infos.add(name=name, type=kind)
            for choice in domains.get(name, ()):
                info.domain_discrete.values.add(**_typed(name, choice)[1])
    for name in metric_dict:
        experiment.metric_infos.add(name={"tag": name})
    return (
        _summary(metadata.EXPERIMENT_TAG, experiment=experiment),
        _summary(metadata.SESSION_START_INFO_TAG, session_start_info=start),
        _summary(metadata.SESSION_END_INFO_TAG, session_end_info={"status": api.STATUS_SUCCESS}),
    )
