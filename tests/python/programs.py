"""Small random programs, and random edits to them."""

import random
import re

CACHE_TEMPLATES = [
    "@functools.cache\ndef {name}(n):\n    return {value}",
    "_{name} = {{}}\ndef {name}(n):\n    if n not in _{name}:\n        _{name}[n] = {value}\n"
    "    return _{name}[n]",
    "_{name} = None\ndef {name}(_):\n    global _{name}\n    if _{name} is None:\n"
    "        n = 1\n        _{name} = {value}\n    return _{name}",
    "_{name} = {{}}\ndef fill_{name}(table, n):\n    table[n] = {value}\n"
    "def {name}(n):\n    if n not in _{name}:\n        fill_{name}(_{name}, n)\n"
    "    return _{name}[n]",
    "class Lazy_{name}:\n    @functools.cached_property\n    def value(self):\n        n = 1\n"
    "        return {value}\n_{name} = Lazy_{name}()\ndef {name}(n):\n    return _{name}.value + n",
]
OPERATORS = ["+", "-", "*"]


class Program:
    """A module of pure functions on integers. Each definition uses those before it."""

    def __init__(self, rng: random.Random):
        self.rng = rng
        self.constants = ["1"]
        self.calls = ["abs"]
        self.classes = []
        generators = [
            self.generate_constant,
            self.generate_function,
            self.generate_function,
            self.generate_cache,
            self.generate_class,
            self.generate_table,
            self.generate_decorated_function,
            self.generate_alias,
            self.generate_registry,
            self.generate_hierarchy,
            self.generate_import_effect,
        ]
        self.text = "\n".join(
            ["import functools", *(rng.choice(generators)(f"p{n}") for n in range(9)), ""]
        )

    def generate_expression(self, variable="n"):
        choose = self.rng.choice
        call = f"{choose(self.calls[-4:])}({variable})"
        terms = [variable, call, call, choose(self.constants), str(self.rng.randint(2, 9))]
        return f"{choose(terms)} {choose(OPERATORS)} {choose(terms)}"

    def generate_constant(self, name):
        text = f"{name.upper()} = {self.generate_expression('2')}"
        self.constants.append(name.upper())
        return text

    def generate_function(self, name):
        body = self.rng.choice(
            [
                f"    if n > {self.rng.randint(0, 3)}:\n"
                f"        return {self.generate_expression()}",
                f"    if n % 2:\n        k = {self.generate_expression()}\n"
                "    else:\n        k += 1",
                f"    for _ in range(n % 3):\n        k += {self.generate_expression()}",
                f"    try:\n        k += 7 // n\n    except ZeroDivisionError:\n"
                f"        k = {self.generate_expression()}",
            ]
        )
        signature = f"def {name}(n, k={self.rng.choice(self.constants)}):"
        text = f"{signature}\n{body}\n    return k + {self.generate_expression()}"
        self.calls.append(name)
        return text

    def generate_cache(self, name):
        text = self.rng.choice(CACHE_TEMPLATES).format(name=name, value=self.generate_expression())
        self.calls.append(name)
        return text

    def generate_class(self, name):
        base = self.rng.choice(["object", *self.classes])
        members = [
            f"    rate = {self.generate_expression('3')}",
            f"    def __init__(self):\n        self.start = {self.generate_expression('1')}",
            f"    def step(self, n):\n        return {self.generate_expression()}",
            "    def __call__(self, n):\n        return self.step(n) + self.rate + self.start",
        ]
        own_members = members if base == "object" else self.rng.sample(members, 2)
        self.classes.append(name.title())
        self.calls.append(self.rng.choice([name, f"{name.title()}()", f"{name}.step"]))
        return "\n".join(
            [f"class {name.title()}({base}):", *own_members, f"{name} = {name.title()}()"]
        )

    def generate_table(self, name):
        entries = (
            f"    0: lambda n: {self.generate_expression()},\n    1: {self.rng.choice(self.calls)},"
        )
        text = f"{name} = {{\n{entries}\n}}"
        self.calls.append(f"{name}[{self.rng.randint(0, 1)}]")
        return text

    def generate_decorated_function(self, name):
        inner = f"    def inner(n):\n        return f(n) + {self.generate_expression()}"
        wrapper = f"def around_{name}(f):\n{inner}\n    return inner"
        text = f"{wrapper}\n@around_{name}\ndef {name}(n):\n    return {self.generate_expression()}"
        self.calls.append(name)
        return text

    def generate_alias(self, name):
        text = f"_{name} = {self.rng.choice(self.calls)}\n{name} = functools.partial(_{name})"
        self.calls.append(name)
        return text

    def generate_registry(self, name):
        lines = [
            f"_{name} = []",
            f"def register_{name}(f):",
            f"    _{name}.append(f)",
            "    return f",
        ]
        for number in range(2):
            lines += [f"@register_{name}", f"def {name}_{number}(n):"]
            lines.append(f"    return {self.generate_expression()}")
        lines += [f"def {name}(n):", f"    return _{name}[n % len(_{name})](n)"]
        self.calls.append(name)
        return "\n".join(lines)

    def generate_hierarchy(self, name):
        """Return a visitor whose subclass is found by reflection, and its methods by name."""
        lines = [
            f"class Base_{name}:",
            f"    rate = {self.generate_expression('2')}",
            "    def step(self, n):",
            "        return self.rate",
            "    def visit(self, n):",
            "        return getattr(self, f'visit_{n % 2}', self.step)(n)",
            f"class Derived_{name}(Base_{name}):",
            "    def visit_0(self, n):",
            f"        return {self.generate_expression()}",
            f"def {name}(n):",
            f"    return Base_{name}.__subclasses__()[0]().visit(n)",
        ]
        self.calls.append(name)
        return "\n".join(lines)

    def generate_import_effect(self, name):
        """Return statements that fill a table through an alias, a loop and a function."""
        lines = [
            f"_{name} = {{'values': [1]}}",
            f"values = _{name}['values']",
            f"def extend_{name}(target, n):",
            f"    target.append({self.generate_expression()})",
            "for number in range(2):",
            f"    extend_{name}(values, number)",
            f"values[0] += {self.generate_expression('1')}",
            f"def {name}(n):",
            f"    return _{name}['values'][n % 3]",
        ]
        self.calls.append(name)
        return "\n".join(lines)


def apply_random_edit(text, rng: random.Random):
    """Return ``text`` with one line changed, removed, repeated or added."""
    lines = text.splitlines()
    index = rng.randrange(1, len(lines))
    line = lines[index]
    indent = re.match(" *", line)[0]
    numbers = list(re.finditer(r"\b\d+\b", line))
    number = rng.choice(numbers) if numbers else None
    lines[index : index + 1] = rng.choice(
        [
            [line[: number.start()] + str(int(number[0]) + 1) + line[number.end() :]]
            if number
            else [],
            [re.sub(r" [-+*] ", f" {rng.choice(OPERATORS)} ", line, count=1)],
            [],
            [line, line],
            [f"{indent}# A comment.", "", line],
            [
                indent + rng.choice(["n = 5", "rate = 5", "return 5", "abs = int", "start = 5"]),
                line,
            ],
            [line, f"{indent}def step(self, n): return 4"],
        ]
    )
    return "\n".join([*lines, ""])


def execute_module(text):
    """Return the globals of the module ``text``, or None if it fails to import."""
    names = {}
    try:
        exec(text, names)
    except Exception:
        return None
    return names
