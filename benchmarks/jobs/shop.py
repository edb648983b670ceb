"""The job that every tool gets: its prompts, its tool and what is checked."""

SYSTEM_PROMPT = "You help a shop's customers. Look each fact up before you answer."
EXPECTED = "in stock"
RUBRIC = "The answer gives the product's price and says whether it is available."
TOOL = {
    "type": "function",
    "function": {
        "name": "look_up",
        "description": "Look up one fact about a product.",
        "parameters": {
            "type": "object",
            "properties": {"sku": {"type": "string"}, "field": {"type": "string"}},
            "required": ["sku", "field"],
        },
    },
}


def question(number: int) -> str:
    return f"Question about SKU-{number}: what does it cost, and do you have it?"


async def look_up(sku: str, field: str) -> str:
    """Look up one fact about a product."""
    return f"Found for {sku}: its {field} is 12"
