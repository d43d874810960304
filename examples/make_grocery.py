"""Write grocery.csv and aisles.csv: a synthetic chain of three stores, over half a year."""

import random
from datetime import date, timedelta
from pathlib import Path

AISLES = {
    "Bakery": ["bread", "buns"],
    "Dairy": ["milk", "butter", "cheese"],
    "Drinks": ["cola", "diet cola", "tea"],
    "Grill": ["sausages", "charcoal"],
    "Pantry": ["pasta", "sauce", "gravy", "stuffing"],
    "Produce": ["apples", "limes", "mint"],
}
EVERYWHERE = [["pasta", "sauce"], ["bread", "butter"]]
IN_A_STORE = {
    "beach": ["sausages", "charcoal"],
    "centre": ["limes", "mint"],
    "suburb": ["tea", "milk"],
}
IN_AUTUMN = ["gravy", "stuffing"]
RIVALS = ["cola", "diet cola"]  # a customer who likes them takes one at a time
CUSTOMERS, ORDERS, FIRST_DAY, DAYS = 150, 1200, date(2024, 7, 1), 184


def basket(chance: random.Random, customer: int, store: str, day: date) -> set[str]:
    others = [one for own in AISLES.values() for one in own if one not in RIVALS]
    items = set(chance.sample(others, chance.randint(1, 2)))
    for together in [*EVERYWHERE, IN_A_STORE[store], *([IN_AUTUMN] if day.month > 9 else [])]:
        if chance.random() < (0.3 if together is IN_A_STORE[store] else 0.12):
            items.update(together)
    if customer % 4 == 0 and chance.random() < 0.8:
        items.add(chance.choice(RIVALS))
    return items


def main() -> None:
    chance, lines = random.Random(1), ["order_id,customer_id,store,product_id,day"]
    for order in range(ORDERS):
        customer, day = chance.randrange(CUSTOMERS), FIRST_DAY + timedelta(order * DAYS // ORDERS)
        store = list(IN_A_STORE)[customer % len(IN_A_STORE)]
        items = sorted(basket(chance, customer, store, day))
        lines += [f"o{order + 1},c{customer + 1},{store},{item},{day}" for item in items]
    aisles = [f"{item},{aisle}" for aisle, own in AISLES.items() for item in own]
    for name, rows in {"grocery": lines, "aisles": ["product_id,category", *aisles]}.items():
        Path(__file__).with_name(f"{name}.csv").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main()
