"""Values as YAML."""

import yaml

from scheduler.text.yaml_reading import plain_value


def yaml_text(value: object) -> str:
    """YAML that reads back as `value`, here and in Kubernetes."""
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True)


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else None if plain_value(data) == data else "'"
        return self.represent_scalar(yaml.SafeDumper.DEFAULT_SCALAR_TAG, data, style)


_Dumper.add_representer(str, _Dumper.represent_str)
