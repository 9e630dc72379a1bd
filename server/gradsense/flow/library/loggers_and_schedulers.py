"""What other packages offer around a training loop, and does nothing to gradients."""

import re

LOGGERS = (
    *("torch.utils.tensorboard.", "tensorboardX.", "wandb.", "mlflow.", "comet_ml.", "neptune.", "aim."),
    *("clearml.", "visdom.", "swanlab.", "logging.", "loguru.", "rich.", "termcolor.", "torchvision.utils."),
    *("torchinfo.", "torchsummary.", "thop.", "ptflops.", "fvcore.nn.FlopCount", "fvcore.nn.parameter_count"),
)
# Not the optimizers that have a schedule built in, such as `AdamWScheduleFree` and `ScheduledOptim`.
SCHEDULER = re.compile(r"(?i:lr_?schedul|scheduler|\.get_\w*schedule)|LR$")
# Of the models of transformers, diffusers and PEFT.
NEUTRAL_METHODS = frozenset(
    {"save_pretrained", "push_to_hub", "num_parameters", "get_memory_footprint", "post_init", "init_weights"}
    | {"resize_token_embeddings", "print_trainable_parameters", "get_nb_trainable_parameters", "save_config"}
    | {"gradient_checkpointing_enable", "gradient_checkpointing_disable", "enable_gradient_checkpointing"}
    | {"enable_xformers_memory_efficient_attention", "enable_slicing", "enable_tiling", "register_to_config"}
)


def is_logger_or_scheduler(dotted: str) -> bool:
    """Whether the name is that of a logger, or of a scheduler of rates or of noise."""
    return dotted.startswith(LOGGERS) or bool(SCHEDULER.search(dotted))
