"""The shop's interface, and the tools through which the agent uses it."""

from typing import Protocol


class Shop(Protocol):
    def find_sku(self, product: str) -> str | None: ...

    def create_order(self, sku: str, quantity: int) -> str: ...


def place_order(product: str, quantity: int, shop: Shop) -> str:
    """Order a product by its name."""
    sku = shop.find_sku(product.lower().removesuffix("s"))
    if sku is None:
        return f"We do not sell {product}. Now tell the customer."
    return f"Order {shop.create_order(sku, quantity)} is placed. Now tell the customer."
