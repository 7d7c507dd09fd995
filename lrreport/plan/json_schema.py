"""The plan's JSON Schema, for editors. `python -m lrreport.plan.json_schema` prints it."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from lrreport.plan.schema import Plan


class _AsTyped(GenerateJsonSchema):
    """Describes what a user may type, which is more than what a loaded plan holds."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().function_before_schema(schema)
        return {"anyOf": [described, described["items"]]} if "items" in described else described

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().default_schema(schema)
        return {key: value for key, value in described.items() if key != "default" or value not in (None, [], {})}


def plan_json_schema() -> dict[str, Any]:
    schema = Plan.model_json_schema(schema_generator=_AsTyped)
    sections = schema["$defs"]
    sections["Model"]["anyOf"] = [{"required": sections["Model"].pop("required")}, {"required": ["from"]}]
    sections["Comparison"]["properties"]["cross_validation"] = {
        "anyOf": [{"$ref": "#/$defs/CrossValidation"}, {"type": ["boolean", "null"]}]
    }
    return {"$schema": _AsTyped.schema_dialect, **schema, "title": "lrreport plan"}


if __name__ == "__main__":
    print(json.dumps(plan_json_schema(), indent=1))
