"""Which model a step asks for, and the setting that maps the sizes to an agent's own names."""

from typing import Any

SIZES = ("small", "medium", "large")


def is_model_name(name: object) -> bool:
    """It becomes one argument of an agent's command, and must not pass for a flag."""
    return (
        isinstance(name, str)
        and name.isprintable()
        and name.split() == [name]
        and not name.startswith("-")
    )


def read_models(value: Any) -> dict[str, dict[str, str]]:
    """Raises a ValueError that says what the setting must be."""
    if not isinstance(value, dict) or not all(
        isinstance(each, dict) for each in value.values()
    ):
        raise ValueError(
            'a table for each agent, such as [models.claude] with small = "haiku"'
        )
    for agent, names in value.items():
        for size, name in names.items():
            if size not in SIZES:
                raise ValueError(
                    f"about small, medium and large, but [models.{agent}] has `{size}`"
                )
            if not is_model_name(name):
                raise ValueError(
                    f"names of models in quotes, and `{size}` in [models.{agent}] is none"
                )
    return value
