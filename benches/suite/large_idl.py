"""A made-up IDL file in the shape of a large service's: mostly optional fields, nested requests, declared exceptions."""

import random
from collections.abc import Iterator

SCALARS = ["string"] * 8 + ["i64"] * 3 + ["i32"] * 2 + ["bool"] * 2 + ["double", "binary", "i16"]
CONTAINERS = ["list<string>"] * 3 + ["map<string, string>"] * 2 + ["list<i64>", "set<i32>", "map<i64, list<string>>"]
NOUNS = ["table", "owner", "catalog", "lock", "column", "quota", "region", "policy", "token", "stage", "index", "role"]
EXCEPTIONS = 12


def text(size: int) -> str:
    """`size` structs and as many methods. One method is `echo`, so that `tideweir demo` can answer a call."""
    return "\n".join(definitions(size, random.Random(1))) + "\n"


def definitions(size: int, draw: random.Random) -> Iterator[str]:
    yield "namespace rs large"
    enums = [f"Kind{number}" for number in range(size // 8)]
    for name in enums:
        members = draw.sample(NOUNS, draw.randint(2, 9))
        yield block(f"enum {name}", [f"{noun.upper()} = {value}" for value, noun in enumerate(members)])
    for number in range(EXCEPTIONS):
        yield block(f"exception Failure{number}", ["1: string message"])

    records: list[str] = []

    def some_type() -> str:
        record = draw.choice(records or SCALARS)
        shapes = [draw.choice(SCALARS), draw.choice(CONTAINERS), draw.choice(enums), record, f"list<{record}>"]
        return draw.choices([*shapes, f"map<string, {record}>"], [62, 11, 6, 10, 9, 2])[0]

    def fields(count: int, rules: list[str]) -> list[str]:
        names = enumerate(draw.sample(NOUNS, count), 1)
        return [f"{place}: {draw.choice(rules)}{some_type()} {noun}_value" for place, noun in names]

    for number in range(size):
        name = f"{draw.choice(NOUNS).title()}Record{number}"
        if number % 30 == 29:
            yield block(f"union {name}", fields(draw.randint(2, 7), [""]))
        else:
            count = draw.choice([1, 2, 2, 3, 3, 4, 4, 5, 6, 8, 12])
            yield block(f"struct {name}", fields(count, ["optional ", "optional ", "required ", ""]))
        records.append(name)

    methods = ["binary echo(1: binary data)"]
    for number in range(1, size):
        result = draw.choice(["void", some_type(), draw.choice(records), f"list<{draw.choice(records)}>"])
        arguments = draw.choice([[f"1: {draw.choice(records)} request"], fields(draw.randint(1, 5), [""])])
        thrown = enumerate(draw.sample(range(EXCEPTIONS), draw.randint(1, 3)), 1)
        throws = ", ".join(f"{place}: Failure{which} error{place}" for place, which in thrown)
        name = f"{draw.choice(['get', 'add', 'drop', 'alter'])}_{draw.choice(NOUNS)}_{number}"
        methods.append(
            f"/** Says what {name} does. */\n  {result} {name}({', '.join(arguments)})\n    throws ({throws})"
        )
    yield block("service Large", methods)


def block(head: str, members: list[str]) -> str:
    return (
        f"\n/** Says what this {head.split()[0]} is for. */\n{head} {{\n" + "".join(f"  {it}\n" for it in members) + "}"
    )
