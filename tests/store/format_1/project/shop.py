import os


def load_rate():
    with open("rate.txt", encoding="utf-8") as file:
        return int(file.read())


RATE = load_rate()


def compute_fee(amount):
    return amount * RATE


def compute_tax(amount):
    return amount // 5


def get_currency():
    return os.environ.get("SHOP_CURRENCY", "EUR")
