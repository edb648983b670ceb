"""The agent under test. Its parameters are filled from each case's input, by name."""

KEYWORDS = {
    "billing": ["charge", "invoice", "refund"],
    "shipping": ["parcel", "deliver"],
}


async def route(message: str) -> str:
    for team, words in KEYWORDS.items():
        if any(word in message.lower() for word in words):
            return team
    return "account"
