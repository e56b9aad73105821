int add_fee(int amount) {
    return amount + 2;
}

int add_tax(int amount) {
    return amount + amount / 5;
}
