"""Print synthetic follows with a long tail: a few famous accounts, and very many obscure ones."""

import random

USERS, MOST_FOLLOWS, ACCOUNTS = 3_000, 100, 200_000


def main() -> None:
    draw = random.Random(0).random
    print("user,account")
    for user in range(USERS):
        follows = 1 + int(MOST_FOLLOWS * draw() ** 2)
        # An account's chance falls in proportion to its rank, as in Zipf's law.
        for rank in sorted({int(ACCOUNTS ** draw()) for _ in range(follows)}):
            print(f"user{user},account{rank}")


if __name__ == "__main__":
    main()
